# No paper defines this method. This preset is its size for wide backbone features, and is not tuned on them.
data: {standardize: true, blend: 0.6, offset_sigma: 1}
model: {width: 256, blocks: 6, span_width: 128, spans: 10, lag_ticks: 5, dropout: 0.1}
loss: {past_ticks: 18, future_ticks: 2, wait_ticks: 3, clip_ticks: 256, stretch: 0.3, frame_weight: 1, boundary_weight: 2}
training: {updates: 6000, batch_size: 8, learning_rate: 1.0e-3, weight_decay: 0.05, clip_norm: 1}
decoding: {score_threshold: 0.1, nms_iou: 0.15, min_union_s: 0, tolerance: 0.05, max_wait_s: 1.3, outbid_factor: 1.5}

datasets:
  muses:
    decoding: {max_wait_s: 8}  # its steps last 1.3 s, and it is ranked at 30 s

# No paper defines this method. This preset is its size for wide backbone features, and is not tuned on them.
data: {standardize: true, blend: 0.5, offset_sigma: 0.4}
model: {width: 256, blocks: 6, span_width: 128, spans: 10, lag_ticks: 3, dropout: 0.1}
loss: {past_ticks: 12, future_ticks: 4, wait_ticks: 4, clip_ticks: 256, stretch: 0.35, frame_weight: 1, boundary_weight: 2}
training: {updates: 6000, batch_size: 8, optimizer: muon, learning_rate: 2.0e-3, weight_decay: 0.05, clip_norm: 1}
scene_training:  # Adam's weight decay is an L2 penalty, which keeps the classifier from knowing single videos
  {updates: 600, batch_size: 64, optimizer: adam, learning_rate: 0.01, weight_decay: 0.005, decay_vectors: false}
decoding:
  score_threshold: 0.03
  nms_iou: 0.2
  min_union_s: 0
  tolerance: 0.3
  min_delay_s: 0.4
  max_wait_s: 1.3
  max_wait_ticks: 4
  scene_power: 0.5
  outbid_factor: 1.5

datasets:
  muses:
    decoding: {max_wait_s: 8}  # its steps last 1.3 s, and it is ranked at 30 s

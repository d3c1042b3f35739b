# One recipe for all datasets.
_base_: ../small-recipe.yaml
data: {offset_sigma: 1}
model: {width: 64, blocks: 6, span_width: 48, spans: 10, lag_ticks: 5, dropout: 0}
loss: {past_ticks: 18, future_ticks: 2, wait_ticks: 3, clip_ticks: 256, stretch: 0.3, frame_weight: 1, boundary_weight: 2}
training: {updates: 1500, batch_size: 8, learning_rate: 4.0e-3}
decoding: {score_threshold: 0.1, nms_iou: 0.15, min_union_s: 0, tolerance: 0.05, max_wait_s: 1.3, outbid_factor: 1.5}

_base_: ../small-recipe.yaml
data: {offset_sigma: 0.3}
model:
  width: 64
  blocks: 6
  span_width: 48
  spans: 10
  lag_ticks: {fit: {deadline: 0.35, at_least: 1, at_most: 5}}
  dropout: 0
loss:
  past_ticks: {fit: {deadline: 1.2, at_least: 4, at_most: 18}}
  future_ticks: 2
  wait_ticks: {fit: {deadline: 0.2, at_least: 1, at_most: 3}}
  clip_ticks: 256
  stretch: 0.3
  frame_weight: 1
  boundary_weight: 2
training: {updates: 1500, batch_size: 8, learning_rate: 4.0e-3}
decoding: {score_threshold: 0.03, nms_iou: 0.15, min_union_s: 0, tolerance: 0.05, max_wait_s: 1.3, outbid_factor: 1.5}

datasets:
  50salads:
    data: {offset_sigma: 1}
  gtea:
    data: {offset_sigma: 1}

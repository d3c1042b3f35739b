_base_: ../small-recipe.yaml
data: {blend: 0.5, offset_sigma: 0.4}
model:
  width: 96
  blocks: 5
  span_width: 64
  spans: 10
  lag_ticks: {fit: {deadline: 0.14, at_least: 1, at_most: 3}}
  dropout: 0
loss:
  past_ticks: {fit: {deadline: 0.8, at_least: 4, at_most: 12}}
  future_ticks: {fit: {deadline: 0.27, at_least: 2, at_most: 4}}
  wait_ticks: {fit: {deadline: 0.2, at_least: 1, at_most: 4}}
  clip_ticks: 256
  stretch: 0.35
  frame_weight: 1
  boundary_weight: 2
training:
  updates: {fit: {instances: 0.9, at_least: 1200, at_most: 4000, multiple_of: 100}}
  batch_size: 8
  optimizer: muon
  learning_rate: 4.0e-3
scene_training:  # Adam's weight decay is an L2 penalty, which keeps the classifier from knowing single videos
  {updates: 600, batch_size: 64, optimizer: adam, learning_rate: 0.05, weight_decay: 0.005, decay_vectors: false}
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
  50salads:
    data: {offset_sigma: 1}
  gtea:
    data: {offset_sigma: 1}

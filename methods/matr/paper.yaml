# The published size and recipe (Section 4.1 and Supplement D), as used on THUMOS14.
model:
  modalities: 1
  width: 1024
  feedforward_width: 2048
  encoder_layers: 3
  encoder_heads: 8
  decoder_layers: 5
  decoder_heads: 4
  dropout: 0.3
  segment_steps: 64
  memory_segments: 7
  memory_stride: 2
  queries: 10
  use_flag: true
  split_queries: true
  query_positions: true
  xavier: false
loss:
  detection_steps: 16
  anticipation_steps: 16
  focal_alpha: 0.25
  focal_gamma: 2
training:
  sampling: consecutive
  epochs: 100
  batch_size: 64
  optimizer: adam
  weight_decay: 1.0e-4
  schedule: warm-restarts
  learning_rate: 1.0e-5
  floor_learning_rate: 1.0e-8
  cycle_epochs: 10
  warmup_fraction: 0.3
  cycle_decay: 0.9
decoding:
  flag_threshold: 0.5
  score_threshold: 0.1
  nms_iou: 0.3
  flush_steps: 64

datasets:
  # These features join RGB and flow. As released, each has its own projection.
  thumos14: &two_streams
    model: {modalities: 2}
  thumos14-actionformer: *two_streams
  thumos14-oadtr-anet: &unequal_streams
    model: {modalities: 2, rgb_width: 2048}
  thumos14-opentad: *two_streams
  thumos14-testra: *unequal_streams
  multithumos: *two_streams
  muses:
    model: {segment_steps: 75, memory_segments: 15, queries: 6}
    loss: {focal_alpha: 1, focal_gamma: 5}
    training: {epochs: 30, batch_size: 75}
    decoding: {flush_steps: 75}

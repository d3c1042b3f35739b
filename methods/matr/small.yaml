# The same method, sized and tuned for two CPU cores.
_base_: ../small-recipe.yaml
model:
  modalities: 1
  width: 64
  feedforward_width: 128
  encoder_layers: 2
  encoder_heads: 4
  decoder_layers: 2
  decoder_heads: 4
  dropout: 0
  xavier: true
  segment_steps: 32
  memory_segments: 3
  memory_stride: 2
  queries: 4
  use_flag: true
  split_queries: true
  query_positions: true
loss:
  detection_steps: 16
  anticipation_steps: 16
  focal_alpha: 0.25
  focal_gamma: 2
  class_weight: 20
  region_weight: 4
  diou_weight: 0.25
training:
  sampling: shuffled
  updates: 7000
decoding:
  flush_steps: 12

datasets:
  demo:
    training: {updates: 1500}
    decoding: {score_threshold: 0.25}
  thumos14-actionness:
    training: {updates: 4000}
    decoding: {score_threshold: 0.25}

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
  segment_steps: {fit: {long: 0.8, at_least: 16, at_most: 32, multiple_of: 4}}
  memory_segments: {fit: {long: 0.03, at_least: 3, at_most: 7}}
  memory_stride: 2
  queries: 4
  use_flag: true
  split_queries: true
  query_positions: true
loss:
  detection_steps: {fit: {deadline: 1, at_least: 4, at_most: 16}}
  anticipation_steps: {fit: {typical: 1.1, at_least: 4, at_most: 16}}
  focal_alpha: 0.25
  focal_gamma: 2
  class_weight: 20
  region_weight: 4
  diou_weight: 0.25
training:
  sampling: shuffled
  updates: {fit: {instances: 4, at_least: 7000, at_most: 10000, multiple_of: 500}}
decoding:
  nms_iou: 0.15
  min_union_s: 0
  flush_steps: {fit: {deadline: 0.8, at_least: 3, at_most: 12}}

datasets:
  demo:
    training: {updates: 1500}
    decoding: {score_threshold: 0.25}
  thumos14-actionness:
    training: {updates: 4000}
    decoding: {score_threshold: 0.25}

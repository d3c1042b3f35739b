_base_: ../small-recipe.yaml
model:
  modalities: 1
  width: 64
  feedforward_width: 128
  encoder_layers: 1
  encoder_heads: 4
  decoder_layers: 2
  decoder_heads: 4
  dropout: 0
  xavier: true
  window_steps: {fit: {long: 1.2, at_least: 16, at_most: 96, multiple_of: 4}}
  anchor_steps:
    fit: {long: 1.2, at_least: 16, at_most: 96, multiple_of: 4, count: 6, down_to: {short: 0.8, at_least: 2, at_most: 12}}
loss:
  tail_steps: {fit: {deadline: 0.55, at_least: 2, at_most: 8}}
training: {updates: 5000}
osn_training: {updates: 1500, batch_size: 128, learning_rate: 3.0e-3}
decoding:
  rule: osn
  min_union_s: 0
  flush_steps: {fit: {deadline: 0.55, at_least: 2, at_most: 8}}

datasets:
  demo:
    training: {updates: 1000}

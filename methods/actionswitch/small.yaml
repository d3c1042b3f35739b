_base_: ../small-recipe.yaml
model:
  width: 64
  layers: 2
  mixer_width: 32
  mixer_blocks: 1
  crop_steps: 48
  conservativeness: 0.025
  gap_steps: {fit: {short: 0.55, at_least: 1, at_most: 8}}
training: {updates: 2000}
classifier:
  {width: 64, feedforward_width: 128, heads: 4, layers: 1, dropout: 0, input_steps: 24, sample_ends: true,
   training: {updates: 2500, batch_size: 32, learning_rate: 2.0e-3, weight_decay: 0.05, clip_norm: 1}}
decoding:
  min_steps: {fit: {short: 0.4, at_least: 1, at_most: 4}}

datasets:
  demo:
    training: {updates: 500}
    classifier: {training: {updates: 600}}

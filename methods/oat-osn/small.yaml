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
  window_steps: 96
  anchor_steps: [8, 16, 28, 44, 64, 96]
loss: {tail_steps: 8}
training: {updates: 5000}
osn_training: {updates: 1500, batch_size: 128, learning_rate: 3.0e-3}
decoding: {rule: osn, flush_steps: 8}

datasets:
  demo:
    training: {updates: 1000}

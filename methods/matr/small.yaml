# The same method, sized and tuned for two CPU cores. README.md gives the reasons.
_base_: paper.yaml
data:
  standardize: true
  blend: 0.6
  offset_sigma: 0.5
model:
  width: 64
  feedforward_width: 128
  encoder_layers: 2
  encoder_heads: 4
  decoder_layers: 2
  dropout: 0
  segment_steps: 32
  queries: 4
  xavier: true
loss:
  detection_steps: 8
  anticipation_steps: 8
  class_weight: 10
training:
  sampling: shuffled
  updates: 8000
  epochs: null
  batch_size: 32
  optimizer: adamw
  weight_decay: 0.05
  clip_norm: 1
  schedule: cosine
  learning_rate: 2.0e-3
  warmup_fraction: 0.1
decoding:
  flush_steps: 8

datasets:
  _delete_: true
  demo:
    training: {updates: 1500}
  thumos14-actionness:
    data: {blend: 0, offset_sigma: 0}

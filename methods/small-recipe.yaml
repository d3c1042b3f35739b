# What every `small` preset shares: the augmentation, and the optimiser of its first stage.
data:
  standardize: true
  blend: 0.6
  offset_sigma: 0.5
training:
  batch_size: 32
  optimizer: adamw
  weight_decay: 0.05
  clip_norm: 1
  schedule: cosine
  learning_rate: 2.0e-3
  warmup_fraction: 0.1

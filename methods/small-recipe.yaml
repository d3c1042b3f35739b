# What every `small` preset shares: the augmentation, and the optimiser of its first stage.
# A setting written as {fit: ...} is derived from the training set; docs/presets.md has the rules.
data:
  standardize: true
  blend: 0.3
  offset_sigma: 0.15
training:
  batch_size: 32
  optimizer: adamw
  weight_decay: 0.05
  clip_norm: 1
  schedule: cosine
  learning_rate: 2.0e-3
  warmup_fraction: 0.1

# The kitchen features were fitted on the training labels, so they are far cleaner in training than in testing.
datasets:
  50salads:
    data: {blend: 0.6, offset_sigma: 0.5}
  gtea:
    data: {blend: 0.6, offset_sigma: 0.5}

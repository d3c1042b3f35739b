# What the `paper` presets of P-GCN, ContextLoc and the MUSES baseline share.
proposals:  # BSN's released settings, at the features' own rate
  section_steps: 16384  # no THUMOS14 video is longer
  max_length_steps: 1024
  pairs: 1000
  kept: 800
  curves:
    width: 512
    dilations: [1, 1]
    logit_scale: 0.01
    clip_steps: 100
    min_radius_steps: 0.5
    folds: 3
    training:
      epochs: 20
      batch_size: 16
      optimizer: adam
      learning_rate: 1.0e-3
      weight_decay: 1.0e-4
      schedule: steps
      cycle_epochs: 7
      cycle_decay: 0.1
  ranker:
    width: 256
    training:
      epochs: 20
      batch_size: 256
      optimizer: adam
      learning_rate: 1.0e-2
      weight_decay: 1.0e-5
      schedule: steps
      cycle_epochs: 10
      cycle_decay: 0.1
model: {class_dropout: 0.8}
sampling:
  groups_per_section: 1
  foreground_iou: 0.7
  incomplete_iou: 0.3
  min_background_share: 0.02
  copies_per_instance: 4
  random_intervals: 64
training:  # in passes over the videos, of which the released code calls 20 an epoch
  batch_size: 32
  optimizer: adam  # the released code has SGD at 0.01, with momentum 0.9
  learning_rate: 1.0e-4
  weight_decay: 5.0e-4
  decay_vectors: false
  schedule: steps
  cycle_epochs: 300
  cycle_decay: 0.1
decoding: {candidates: 2000}

# In these releases a feature is half RGB and half flow.
datasets:
  thumos14: {model: {streams: 2}}
  thumos14-actionformer: {model: {streams: 2}}
  thumos14-opentad: {model: {streams: 2}}

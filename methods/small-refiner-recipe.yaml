# What the `small` presets of P-GCN, ContextLoc and the MUSES baseline share.
_base_: small-recipe.yaml
proposals:
  section_steps: {fit: {long: 5, at_least: 256, at_most: 1024, multiple_of: 32}}
  max_length_steps: {fit: {long: 2.5, at_least: 128, at_most: 512, multiple_of: 16}}
  pairs: 1000
  kept: 300
  curves:
    width: 32
    dilations: [1, 2, 4, 8]
    logit_scale: 1
    clip_steps: 100
    min_radius_steps: 1
    folds: 2
    training: {updates: 1600, batch_size: 16, learning_rate: 3.0e-3, weight_decay: 0.05, clip_norm: 1}
  ranker:
    width: 64
    training: {updates: 2000, batch_size: 256, learning_rate: 3.0e-2}
model: {class_dropout: 0.2}
sampling:
  groups_per_section: 8
  foreground_iou: 0.7
  incomplete_iou: 0.5
  min_background_share: 0
  copies_per_instance: 8
  random_intervals: 32
training: {updates: 1200, batch_size: 4}
decoding: {candidates: 500, score_threshold: 0.001, nms_iou: 0.35, proposal_power: 0.5}

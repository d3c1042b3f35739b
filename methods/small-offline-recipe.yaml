# What the `small` presets of ActionFormer and TriDet share.
_base_: small-recipe.yaml
model: {width: 64, feedforward_width: 128, full_rate_blocks: 1, levels: 6, drop_path: 0.1, initial_gain: 0.1}
crops: {min_share: 0.9, min_instance_share: 0.5, stretch: 0.3}
loss: {center_radius: 1.5}
training:
  updates: {fit: {instances: 1.2, at_least: 1000, at_most: 3000, multiple_of: 100}}
  learning_rate: 3.0e-3
  decay_vectors: false
decoding: {score_threshold: 0.05, nms_sigma: 0.5}

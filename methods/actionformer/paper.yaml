# The released THUMOS14 settings.
model:
  width: 512
  feedforward_width: 2048
  full_rate_blocks: 2
  levels: 6
  drop_path: 0.1
  initial_gain: 1.0e-4
  heads: 4
  window_steps: 19
crops: {max_steps: 2304, min_share: 0.9, min_instance_share: 0.5}
loss: {center_radius: 1.5}
training:
  epochs: 35
  warmup_fraction: 0.142857  # 5 epochs
  batch_size: 2
  learning_rate: 1.0e-4
  weight_decay: 0.05
  decay_vectors: false
  clip_norm: 1
  average_decay: 0.999
decoding: {score_threshold: 0.001, nms_sigma: 0.5}

# The released caps were chosen for THUMOS14's videos. Elsewhere they would cut a long video, so nothing is cut.
datasets:
  thumos14: &released_caps
    decoding: {candidates_per_level: 2000, max_detections: 200}
  thumos14-actionformer: *released_caps
  thumos14-oadtr-anet: *released_caps
  thumos14-opentad: *released_caps
  thumos14-testra: *released_caps

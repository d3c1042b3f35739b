_base_: ../oat-osn/small.yaml
model:
  window_steps: 64
  anchor_steps: [8, 16, 28, 44, 64]
  history_steps: 96
  history_queries: 4
  compression_layers: 1
  refinement_layers: 1
  fusion_layers: 1
loss: {history_learning_rate_scale: 1}
decoding: {score_threshold: 0.2}

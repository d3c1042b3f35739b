_base_: ../oat-osn/small.yaml
model:
  window_steps: {fit: {at_most: 64}}  # OAT's rules, with another limit
  anchor_steps: {fit: {at_most: 64, count: 5}}
  history_steps: {fit: {long: 2, at_least: 32, at_most: 96, multiple_of: 4}}
  history_queries: 4
  compression_layers: 1
  refinement_layers: 1
  fusion_layers: 1
loss: {history_learning_rate_scale: 1}
decoding: {score_threshold: 0.2}

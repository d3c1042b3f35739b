_base_: ../small-recipe.yaml
model:
  kind: lstm-pair
  width: 64
  dropout: 0
  chunk_steps: 64
  gap_steps: {fit: {short: 0.3, at_least: 1, at_most: 4}}
training: {updates: 3000}
grouping:
  kind: agent
  queue_steps: 24
  width: 64
  training: {updates: 8000, batch_size: 256, learning_rate: 2.0e-3, weight_decay: 0.01}
  discount: 0.9
  episodes: 64
  episode_steps: 600
  steps_per_update: 1
  buffer_transitions: 100000
  warmup_transitions: 5000
  target_every_updates: 100
  epsilon_drop_per_update: 5.0e-4
  min_epsilon: 0.02
  expert_background_transitions: 40000
  gap_steps: {fit: {short: 0.3, at_least: 1, at_most: 4}}
decoding:
  min_steps: {fit: {short: 0.4, at_least: 1, at_most: 4}}

datasets:
  demo:
    training: {updates: 600}

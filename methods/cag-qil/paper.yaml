model: {kind: lstm-pair, width: 1024, dropout: 0.1, chunk_steps: 64}
training: {epochs: 10, batch_size: 32, learning_rate: 5.0e-4, weight_decay: 0.01, schedule: steps}
grouping:
  kind: agent
  queue_steps: 24
  width: 64
  # The released agent is from step 1.3 million: 50,000 to fill the buffer, then 4 per update.
  training: {updates: 312500, batch_size: 64, learning_rate: 1.0e-4, weight_decay: 0.01, schedule: steps}
  discount: 0.98
  episodes: 1
  episode_steps: 600
  steps_per_update: 4
  buffer_transitions: 200000
  warmup_transitions: 50000
  target_every_updates: 2500
  epsilon_drop_per_update: 1.2e-5
  min_epsilon: 0.02
  expert_background_transitions: 40000

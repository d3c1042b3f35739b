model:
  dropout: [0, 0.1]
decoding:
  threshold: [0.05, 0.1, 0.2, 0.35, 0.5]
  smoothing: [0, 0.5, 0.8]
  min_steps: [1, 2, 4, 8]

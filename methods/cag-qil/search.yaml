model:
  dropout: [0, 0.1]
decoding:
  min_steps: [1, 2, 4, 8, 16]

model:
  conservativeness: {low: 0.005, high: 0.1, log: true}
decoding:
  min_steps: [1, 2, 4, 8, 16]

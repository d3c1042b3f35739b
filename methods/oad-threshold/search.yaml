sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 512, training.updates: 48000}
  - {model.width: 1024, model.dropout: 0.1, training.updates: 54000}
  - {training.updates: 100000}
decoding:
  threshold: [0.05, 0.1, 0.2, 0.35, 0.5]
  smoothing: [0, 0.5, 0.8]
  min_steps: [1, 2, 4, 8]

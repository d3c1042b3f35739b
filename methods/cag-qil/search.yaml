sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, training.updates: 4900}
  - {model.width: 160, model.dropout: 0.1, training.updates: 3800}
  - {training.updates: 16000}
decoding:
  min_steps: [1, 2, 4, 8, 16]

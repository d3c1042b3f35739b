sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, training.updates: 1600}
  - {model.width: 128, model.feedforward_width: 256, training.updates: 2300}
  - {training.updates: 4600}
model:
  drop_path: [0, 0.1, 0.2]
decoding:
  score_threshold: [0.01, 0.05, 0.1, 0.2]
  nms_sigma: [0.05, 0.2, 0.5, 0.9]

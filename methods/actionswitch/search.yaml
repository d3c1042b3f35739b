sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.mixer_width: 48, classifier.width: 96, classifier.feedforward_width: 192,
     training.updates: 1800, classifier.training.updates: 2200}
  - {model.width: 128, model.mixer_width: 64, classifier.width: 128, classifier.feedforward_width: 256,
     training.updates: 2600, classifier.training.updates: 3300}
  - {training.updates: 4200, classifier.training.updates: 5300}
model:
  conservativeness: {low: 0.005, high: 0.1, log: true}
decoding:
  min_steps: [1, 2, 4, 8, 16]

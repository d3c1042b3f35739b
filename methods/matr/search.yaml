sizes:  # each trains within the cap of docs/tuning.md
  - {training.updates: 3600}
  - {model.width: 96, model.feedforward_width: 192, model.queries: 6, training.updates: 2600}
  - {model.width: 128, model.feedforward_width: 256, training.updates: 3900}
  - {training.updates: 7200}
loss:
  class_weight: {low: 5, high: 40, log: true}
decoding:
  score_threshold: [0.02, 0.05, 0.1, 0.2]
  nms_iou: [0.05, 0.15, 0.3, 0.5]

sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, model.encoder_layers: 2, training.updates: 2600}
  - {model.width: 128, model.feedforward_width: 256, training.updates: 4100}
  - {training.updates: 8000}
loss:
  class_weight: {low: 0.5, high: 4, log: true}
decoding:
  score_threshold: [0.02, 0.05, 0.1, 0.2]
  nms_iou: [0.05, 0.15, 0.3, 0.5]
  osn_threshold: [0.02, 0.05, 0.1, 0.3]
datasets:
  thumos14-captions:
    sizes:
      - {}
      - {model.width: 96, model.feedforward_width: 192, model.encoder_layers: 2, training.updates: 3700}
      - {model.width: 128, model.feedforward_width: 256, training.updates: 6500}
      - {training.updates: 13000}
  gtea:
    sizes:
      - {}
      - {model.width: 96, model.feedforward_width: 192, model.encoder_layers: 2, training.updates: 3900}
      - {model.width: 128, model.feedforward_width: 256, training.updates: 6400}
      - {training.updates: 12000}

sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {proposals.curves.width: 48, model.graph_width: 96, training.updates: 2500,
     proposals.curves.training.updates: 3300}
  - {proposals.curves.width: 96, model.graph_width: 192, training.updates: 3000,
     proposals.curves.training.updates: 4000}
  - {training.updates: 6100, proposals.curves.training.updates: 8100}
model:
  class_dropout: [0.2, 0.5]
sampling:
  incomplete_iou: [0.3, 0.5, 0.6]
decoding:
  score_threshold: [0.001, 0.01, 0.1]
  nms_iou: [0.1, 0.2, 0.35, 0.5]
  proposal_power: [0, 0.5, 1]

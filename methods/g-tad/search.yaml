sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.branch_width: 48, model.aligned_width: 48, model.map_width: 24, training.updates: 1300}
  - {model.width: 128, model.branch_width: 64, model.aligned_width: 64, model.map_width: 32, training.updates: 2000}
  - {training.updates: 4500}
loss:
  positive_iou: [0.7, 0.8, 0.9]
classifier:
  scope: [proposal, video]
decoding:
  score_threshold: [0.005, 0.02, 0.05, 0.1]
  nms_sigma: [0.05, 0.2, 0.46, 0.9]
  classes_per_proposal: [1, 2]

loss:
  positive_iou: [0.7, 0.8, 0.9]
classifier:
  scope: [proposal, video]
decoding:
  score_threshold: [0.005, 0.02, 0.05, 0.1]
  nms_sigma: [0.05, 0.2, 0.46, 0.9]
  classes_per_proposal: [1, 2]

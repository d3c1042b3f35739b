model:
  width: [64, 96]
  dropout: [0, 0.1]
decoding:
  score_threshold: [0.03, 0.1, 0.2]
  nms_iou: [0.15, 0.3]
  tolerance: [0.05, 0.15]

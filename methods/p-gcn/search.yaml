model:
  class_dropout: [0.2, 0.5]
sampling:
  incomplete_iou: [0.3, 0.5, 0.6]
decoding:
  score_threshold: [0.001, 0.01, 0.1]
  nms_iou: [0.1, 0.2, 0.35, 0.5]
  proposal_power: [0, 0.5, 1]

model:
  queries: [4, 6]
loss:
  class_weight: {low: 5, high: 40, log: true}
decoding:
  score_threshold: [0.02, 0.05, 0.1, 0.2]
  nms_iou: [0.05, 0.15, 0.3, 0.5]
  flag_threshold: [0.2, 0.5, 0.8]

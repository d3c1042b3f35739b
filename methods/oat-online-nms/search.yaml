model:
  encoder_layers: [1, 2]
loss:
  class_weight: {low: 0.5, high: 4, log: true}
decoding:
  score_threshold: [0.05, 0.1, 0.2, 0.4]
  nms_iou: [0.1, 0.3, 0.5]

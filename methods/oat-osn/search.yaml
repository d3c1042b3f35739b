model:
  encoder_layers: [1, 2]
loss:
  class_weight: {low: 0.5, high: 4, log: true}
decoding:
  score_threshold: [0.02, 0.05, 0.1, 0.2]
  nms_iou: [0.05, 0.15, 0.3, 0.5]
  osn_threshold: [0.02, 0.05, 0.1, 0.3]

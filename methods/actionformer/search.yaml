model:
  width: [64, 96]
  drop_path: [0, 0.1, 0.2]
decoding:
  score_threshold: [0.01, 0.05, 0.1, 0.2]
  nms_sigma: [0.05, 0.2, 0.5, 0.9]

# Written by `ontal-bench tune --adopt`, with the table of its trials. Do not edit it; tune again.
method: matr
dataset: thumos14-captions
tuned_on: validation
seed: 0
trials: 8
trial: 4
settings:
  data.blend: 0.64
  data.offset_sigma: 0.27
  training.learning_rate: 0.0011
  training.optimizer: muon
  training.updates: 7200
  loss.class_weight: 10.0
  decoding.score_threshold: 0.02
  decoding.nms_iou: 0.3

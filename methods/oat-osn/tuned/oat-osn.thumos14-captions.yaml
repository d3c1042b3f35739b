# Written by `ontal-bench tune --adopt`, with the table of its trials. Do not edit it; tune again.
method: oat-osn
dataset: thumos14-captions
tuned_on: validation
seed: 0
trials: 8
trial: 5
settings:
  data.blend: 0.55
  data.offset_sigma: 0.51
  training.learning_rate: 0.003
  training.optimizer: muon
  loss.class_weight: 1.3
  decoding.score_threshold: 0.2
  decoding.nms_iou: 0.05

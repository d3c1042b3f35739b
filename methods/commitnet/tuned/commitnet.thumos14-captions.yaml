# Written by `ontal-bench tune --adopt`, with the table of its trials. Do not edit it; tune again.
method: commitnet
dataset: thumos14-captions
tuned_on: validation
seed: 0
trials: 8
trial: 0
settings:
  decoding.score_threshold: 0.1
  decoding.nms_iou: 0.1
  decoding.scene_power: 1
  decoding.outbid_factor: 2.5

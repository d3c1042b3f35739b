# The released THUMOS14 settings. The classifier is ours.
model:
  window_steps: 256
  nodes: 256
  max_length_nodes: 64
  input_groups: 4
  width: 256
  branch_width: 128
  branch_groups: 32
  neighbours: 3
  bins: 16
  aligned_width: 512
  map_width: 128
loss: {positive_iou: 0.9, classification_weight: 10}
training:
  epochs: 10
  batch_size: 8
  optimizer: adam
  learning_rate: 4.0e-5
  weight_decay: 1.0e-4
  clip_norm: 1
  schedule: steps
  cycle_epochs: 5
  cycle_decay: 0.1
classifier:
  scope: proposal
  dropout: 0.5
  training: {epochs: 50, batch_size: 16, optimizer: adam, learning_rate: 1.0e-3, schedule: steps}
decoding: {candidates: 2000, nms_sigma: 0.46, max_proposals: 200, classes_per_proposal: 2}

# A THUMOS14 video has 1.15 classes on average, so the whole video is classified, as in the paper.
datasets:
  thumos14: &one-class-a-video
    classifier: {scope: video}
  thumos14-actionformer: *one-class-a-video
  thumos14-captions: *one-class-a-video
  thumos14-oadtr-anet: *one-class-a-video
  thumos14-opentad: *one-class-a-video
  thumos14-testra: *one-class-a-video

_base_: ../small-recipe.yaml
model:
  window_steps: {fit: {long: 4, at_least: 96, at_most: 2048, multiple_of: 8}}
  nodes: 96
  max_length_nodes: 40
  input_groups: 1
  width: 64
  branch_width: 32
  branch_groups: 4
  neighbours: 3
  bins: 16
  aligned_width: 32
  map_width: 16
loss: {positive_iou: 0.8, classification_weight: 10}
training: {updates: 1500, batch_size: 8, learning_rate: 3.0e-3}
classifier:
  scope: proposal
  dropout: 0.2
  training: {updates: 600, batch_size: 32, learning_rate: 1.0e-2, weight_decay: 0.05}
decoding: {candidates: 500, score_threshold: 0.02, nms_sigma: 0.46, classes_per_proposal: 2}

datasets:
  thumos14-captions:  # most videos show one class
    classifier: {scope: video}

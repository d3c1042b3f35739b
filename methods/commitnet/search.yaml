sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 144, model.span_width: 96, training.updates: 1400}
  - {model.width: 176, model.span_width: 96, training.updates: 2200}
  - {training.updates: 5000}
# The tolerance is not searched: the ranking would trade all early emissions for a little accuracy.
decoding:
  score_threshold: [0.01, 0.03, 0.1]
  nms_iou: [0.1, 0.2, 0.35]
  scene_power: [0, 0.5, 1]
  outbid_factor: [1.2, 1.5, 2.5]

# The trainings are oat-osn's, so that the three OAT methods share them.
_base_: ../oat-osn/search.yaml
decoding:
  _delete_: true
  score_threshold: [0.02, 0.05, 0.1, 0.2, 0.4, 0.6]
  nms_iou: [0.05, 0.15, 0.3, 0.5]

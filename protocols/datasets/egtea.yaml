summary: EGTEA Gaze+ (Li, Liu and Rehg) as 22 verbs, with the I3D features of HAT's authors
layout: per_video
protocol: egtea
folds: 4
feature_width: 2048
num_classes: 22
rate_hz: 2
options:
  annotations: egtea_annotations_split{fold}.json
  features: I3D/{}.npz
  fps: "24"
  stride_frames: "12"
  clip_frames: "64"  # inferred from the number of steps
downloads:
  egtea_annotations_split: https://raw.githubusercontent.com/sakibreza/ECCV24-HAT/a38dad6a266f49546be7b19e5cd1918bb1ba1e34/data/egtea_annotations_split
by_hand: >-
  Get the folder I3D from https://drive.google.com/drive/folders/1Zj1B2UZnjPgLrylhKOfu7m_9rkQFa14T

summary: THUMOS14 with ActionFormer's I3D features (16-frame clips, every 4 frames)
layout: per_video
protocol: thumos14
default_preset: paper
feature_width: 2048
num_classes: 20
rate_hz: 7.5
options:
  annotations: annotations/thumos14.json
  features: i3d_features/{}.npy
  stride_frames: "4"
  clip_frames: "16"
by_hand: >-
  Unpack https://uwmadison.box.com/s/glpuxadymf3gd01m1cj6g5c3bn39qbgr (md5 375f76ffbf7447af1035e694971ec9b2);
  its folder thumos/ holds annotations/ and i3d_features/.

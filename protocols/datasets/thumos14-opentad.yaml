summary: THUMOS14 with OpenTAD's copy of the I3D features, on its 211 test videos
layout: per_video
protocol: thumos14-211
default_preset: paper
feature_width: 2048
num_classes: 20
rate_hz: 7.5
options:
  annotations: annotations/thumos_14_anno.json
  features: features/i3d_actionformer_stride4_thumos/{}.npy
  stride_frames: "4"
  clip_frames: "16"
by_hand: >-
  Get the annotations and the ActionFormer I3D features listed at
  https://github.com/sming256/OpenTAD/tree/main/tools/prepare_data/thumos; its folder thumos-14/ holds both.

summary: MultiTHUMOS (Yeung et al.), with ActionFormer's I3D features of the THUMOS14 videos
layout: per_video
protocol: multithumos
feature_width: 2048
num_classes: 65
rate_hz: 7.5
options:
  annotations: multithumos.json
  features: i3d_features/{}.npy
  fps: "30"
  stride_frames: "4"
  clip_frames: "16"
downloads:
  multithumos.json: https://raw.githubusercontent.com/piergiaj/super-events-cvpr18/50282dc55364cd613f8de440c2357d588547ca76/data/multithumos.json
shared:
  i3d_features/: thumos14-actionformer
by_hand: >-
  Get thumos.tar.gz from https://uwmadison.box.com/s/glpuxadymf3gd01m1cj6g5c3bn39qbgr
  (md5 375f76ffbf7447af1035e694971ec9b2); its folder thumos/ holds i3d_features/.
frame_rates:  # MultiTHUMOS's files state none, or 30 for every video
  video_test_0000273: 29.97
  video_test_0000379: 29.97
  video_test_0000591: 29.97
  video_test_0000716: 29.97
  video_test_0000793: 29.97
  video_test_0000950: 25.0
  video_test_0001058: 25.0
  video_test_0001075: 29.97
  video_test_0001164: 29.97
  video_test_0001195: 25.0
  video_test_0001207: 24.0
  video_test_0001235: 29.97
  video_test_0001255: 25.0
  video_test_0001281: 29.97
  video_test_0001369: 29.97
  video_test_0001459: 25.0
  video_test_0001495: 29.97
  video_validation_0000209: 29.97
  video_validation_0000311: 25.0
  video_validation_0000314: 29.97
  video_validation_0000363: 29.97
  video_validation_0000369: 29.97
  video_validation_0000411: 24.0
  video_validation_0000413: 25.0
  video_validation_0000419: 25.0
  video_validation_0000420: 25.0
  video_validation_0000484: 25.0
  video_validation_0000666: 25.0
  video_validation_0000902: 29.97
  video_validation_0000903: 29.97
  video_validation_0000947: 29.97

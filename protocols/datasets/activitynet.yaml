summary: ActivityNet 1.3 (Caba Heilbron et al.), with ActionFormer's TSP features, which were trained on its labels
layout: per_video
protocol: activitynet
feature_width: 512
num_classes: 200
rate_hz: 0.9375
options:
  annotations: anet_anno_action.json video_info_new.csv
  unlabelled_subset: testing
  features: tsp_features/{}.npy
  fps: "15"
  stride_frames: "16"
  clip_frames: "16"
downloads:
  anet_anno_action.json: https://raw.githubusercontent.com/wzmsltw/BSN-boundary-sensitive-network.pytorch/e50d12953ec51c128360181afe69db37298f30d2/data/activitynet_annotations/anet_anno_action.json
  video_info_new.csv: https://raw.githubusercontent.com/wzmsltw/BSN-boundary-sensitive-network.pytorch/e50d12953ec51c128360181afe69db37298f30d2/data/activitynet_annotations/video_info_new.csv
by_hand: >-
  Get anet_1.3.tar.gz from https://uwmadison.box.com/s/aisdoymowukc99zoc7gpqegxbb4whikx
  (md5 c415f50120b9425ee1ede9ac3ce11203); its folder anet_1.3/ holds tsp_features/.

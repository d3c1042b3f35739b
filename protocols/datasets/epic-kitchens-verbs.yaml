summary: EPIC-Kitchens-100 verbs (Damen et al.), with ActionFormer's SlowFast features, which were trained on its labels
layout: per_video
protocol: epic-kitchens
feature_width: 2304
num_classes: 97
rate_hz: 1.875
options:
  annotations: annotations/epic_kitchens_100_verb.json
  features: features/{}.npz
  fps: "30"
  stride_frames: "16"
  clip_frames: "32"
by_hand: >-
  Get epic_kitchens.tar.gz from https://uwmadison.box.com/s/vdha47qnce6jhqktz9g4mq1gc40w82yj
  (md5 add9803756afd9a023bc9a9c547e0229); its folder epic_kitchens/ holds annotations/ and features/.

summary: MUSES (Liu et al.), with its authors' I3D features
layout: per_video
protocol: muses
default_preset: paper
feature_width: 1024
num_classes: 25
rate_hz: 0.75  # inferred
options:
  annotations: muses_v1.0.json
  features: muses_i3d_features/{}.npy
downloads:
  muses_v1.0.json: https://raw.githubusercontent.com/B-I-T-W-I-S-E-M-I-N-D-S/HATM/7a381823a794cc1c61bf203ba285a5b5ca971582/data/muses_v1.0.json
by_hand: >-
  Get the I3D features from https://songbai.site/muses/ or https://github.com/xlliu7/MUSES, and unpack them
  into a folder named muses_i3d_features.

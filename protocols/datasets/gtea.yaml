summary: GTEA (Fathi, Ren and Rehg), with the Spatial CNN features of Lea et al.
layout: spatial_cnn
folds: 4
feature_width: 128
num_classes: 10
rate_hz: 15  # inferred
options: {file: "{}.mat"}
downloads:
  features/: https://raw.githubusercontent.com/bityangke/AP_TCN/655684133f9059b4a980ffc88d4fec6ae8735b87/features/GTEA/SpatialCNN/
  splits/: https://raw.githubusercontent.com/bityangke/AP_TCN/655684133f9059b4a980ffc88d4fec6ae8735b87/splits/GTEA/

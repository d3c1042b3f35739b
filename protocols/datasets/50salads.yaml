summary: 50 Salads (Stein and McKenna), with the Spatial CNN features of Lea et al.
layout: spatial_cnn
folds: 5
feature_width: 128
num_classes: 17
rate_hz: 3  # inferred
options: {file: "rgb-{}.avi.mat"}
downloads:
  features/: https://raw.githubusercontent.com/bityangke/AP_TCN/655684133f9059b4a980ffc88d4fec6ae8735b87/features/50Salads/SpatialCNN_mid/
  splits/: https://raw.githubusercontent.com/bityangke/AP_TCN/655684133f9059b4a980ffc88d4fec6ae8735b87/splits/50Salads/

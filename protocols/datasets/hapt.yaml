summary: HAPT (Reyes-Ortiz et al.), raw smartphone motion at 50 Hz; not video, and not for commercial use
layout: hapt
feature_width: 6
num_classes: 12
rate_hz: 50
downloads:
  RawData/: https://raw.githubusercontent.com/Kingsley-opoku/Postural-Transitions-RNN/0d6ea50153481856c5e0c6b2f01fd6b5b24900e2/HAPT%20Data%20Set%20%281%29/RawData/
  activity_labels.txt: https://raw.githubusercontent.com/Kingsley-opoku/Postural-Transitions-RNN/0d6ea50153481856c5e0c6b2f01fd6b5b24900e2/HAPT%20Data%20Set%20%281%29/activity_labels.txt

summary: THUMOS14 with OadTR's two-stream Kinetics features, as MATR and OAT use it
layout: oadtr_pickles
protocol: thumos14
default_preset: paper
feature_width: 4096
num_classes: 20
rate_hz: 5
options:
  annotations: thumos14_v2.json
  train: thumos_all_feature_val_V3.pickle
  test: thumos_all_feature_test_V3.pickle
downloads:
  thumos14_v2.json: https://raw.githubusercontent.com/YHKimGithub/OAT-OSN/fbacd5f92bdfe395d45d69b53ab41ac78f704f53/data/thumos14_v2.json
by_hand: >-
  Get thumos_all_feature_val_V3.pickle and thumos_all_feature_test_V3.pickle from MATR's authors,
  https://drive.google.com/drive/folders/1-V3TZNHrhb-1pnwKZvLCw-Ga56dx1pcb, or from OadTR's,
  https://drive.google.com/file/d/1jk6eiILBISd3GvG_ZNX8kop-DNSZZPXF/view

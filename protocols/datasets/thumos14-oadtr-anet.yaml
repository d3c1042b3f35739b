summary: THUMOS14 with OadTR's two-stream ActivityNet features
layout: oadtr_pickles
protocol: thumos14
default_preset: paper
feature_width: 3072
num_classes: 20
rate_hz: 5
options:
  annotations: thumos14_v2.json
  train: thumos_all_feature_val_tsn_v2.pickle
  test: thumos_all_feature_test_tsn_v2.pickle
downloads:
  thumos14_v2.json: https://raw.githubusercontent.com/YHKimGithub/OAT-OSN/fbacd5f92bdfe395d45d69b53ab41ac78f704f53/data/thumos14_v2.json
by_hand: >-
  Get thumos_all_feature_val_tsn_v2.pickle and thumos_all_feature_test_tsn_v2.pickle from
  https://drive.google.com/file/d/1Ms709_RSfT2lezPp-0TTkSJCfF-XLeOk/view
shared:
  thumos14_v2.json: thumos14

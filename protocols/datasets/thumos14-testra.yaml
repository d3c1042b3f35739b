summary: THUMOS14 with TeSTra's RGB and flow features (4 a second)
layout: per_video
protocol: thumos14
default_preset: paper
feature_width: 3072
num_classes: 20
rate_hz: 4
options:
  annotations: thumos14_v2.json
  features: rgb_kinetics_resnet50/{}.npy flow_kinetics_bninception/{}.npy
downloads:
  thumos14_v2.json: https://raw.githubusercontent.com/YHKimGithub/OAT-OSN/fbacd5f92bdfe395d45d69b53ab41ac78f704f53/data/thumos14_v2.json
by_hand: >-
  Unpack rgb_kinetics_resnet50 from https://utexas.box.com/s/fbetd0331iod7jx7udfbckn9359mrp6o and
  flow_kinetics_bninception from https://utexas.box.com/s/kdzeeztwlaphe8zcun5ebavv2pd37fxb
shared:
  thumos14_v2.json: thumos14

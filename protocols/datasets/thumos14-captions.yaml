summary: THUMOS14 with causal features made from frame captions; not comparable with published results
layout: captions
protocol: thumos14
feature_width: 128
num_classes: 20
rate_hz: 5
options:
  annotations: thumos14_v2.json
downloads:
  thumos14_v2.json: https://raw.githubusercontent.com/YHKimGithub/OAT-OSN/fbacd5f92bdfe395d45d69b53ab41ac78f704f53/data/thumos14_v2.json
  captions/: https://raw.githubusercontent.com/AronnePiperno/fewshot/6be4441cd1c12c892ed72d2b52fa42598aa51a14/data/Thumos14/captions/
shared:
  thumos14_v2.json: thumos14

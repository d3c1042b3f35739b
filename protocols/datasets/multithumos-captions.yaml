summary: MultiTHUMOS (Yeung et al.) with causal features made from frame captions; not comparable with published results
layout: captions
feature_width: 128
num_classes: 65
rate_hz: 5
options:
  annotations: multithumos.json
downloads:
  multithumos.json: https://raw.githubusercontent.com/piergiaj/super-events-cvpr18/50282dc55364cd613f8de440c2357d588547ca76/data/multithumos.json
  captions/: https://raw.githubusercontent.com/AronnePiperno/fewshot/6be4441cd1c12c892ed72d2b52fa42598aa51a14/data/Thumos14/captions/
shared:
  multithumos.json: multithumos
  captions/: thumos14-captions

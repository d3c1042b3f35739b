summary: THUMOS14 as one class, with three actionness scores as features; not comparable with published results
layout: actionness_csv
feature_width: 3
num_classes: 1
rate_hz: 6
options:
  annotations: thumos14_v2.json
downloads:
  thumos14_v2.json: https://raw.githubusercontent.com/YHKimGithub/OAT-OSN/fbacd5f92bdfe395d45d69b53ab41ac78f704f53/data/thumos14_v2.json
  TEM_scores/: https://raw.githubusercontent.com/vcowwy/RTD_Action/cf406a42b0e7e34c81ca4563c711a68b329ff63f/data/TEM_scores/
shared:
  thumos14_v2.json: thumos14

title: Comparison of methods
measured_on:
  thumos14-captions: {seeds: 3}
  multithumos-captions: {}
  50salads: {}
  gtea: {}
  hapt: {}
  thumos14-actionness: {}
  demo: {}
rows:
  - {name: "G-TAD (offline)", method: g-tad}
  - {name: "ContextLoc (offline)", method: contextloc}
  - {name: "P-GCN (offline)", method: p-gcn}
  - {name: "MUSES (offline)", method: muses-baseline}
  - {name: "ActionFormer (offline)", method: actionformer}
  - {name: "TriDet (offline)", method: tridet}
  - {name: "Threshold baseline", method: oad-threshold}
  - {name: "TeSTra", method: testra}
  - {name: "MAT", method: mat}
  - {name: "MiniROAD", method: miniroad}
  - {name: "CMeRT", method: cmert}
  - {name: "CAG-QIL", method: cag-qil}
  - {name: "SimOn", method: simon}
  - {name: "SimOn*", method: simon, protocol: thumos14-frames, only_on: [thumos14, thumos14-captions]}
  - {name: "ActionSwitch", method: actionswitch}
  - {name: "OAT-Naive", method: oat-naive}
  - {name: "OAT-OSN", method: oat-osn}
  - {name: "OAT with online NMS", method: oat-online-nms}
  - {name: "HAT", method: hat}
  - {name: "MATR", method: matr}
  - {name: "CommitNet (ours)", method: commitnet}

title: Comparison of methods
measured_on: {thumos14-actionness: {}, 50salads: {}, gtea: {}}
rows:
  # These four rest on outside proposals or classifiers.
  - {name: "G-TAD (offline)"}
  - {name: "ContextLoc (offline)"}
  - {name: "P-GCN (offline)"}
  - {name: "MUSES (offline)"}
  - {name: "ActionFormer (offline)", method: actionformer}
  - {name: "TriDet (offline)", method: tridet}
  - {name: "Threshold baseline", method: oad-threshold}
  - {name: "TeSTra", method: testra}
  - {name: "MAT", method: mat}
  - {name: "CAG-QIL", method: cag-qil}
  - {name: "SimOn", method: simon}
  - {name: "SimOn*"}
  - {name: "ActionSwitch", method: actionswitch}
  - {name: "OAT-Naive", method: oat-naive}
  - {name: "OAT-OSN", method: oat-osn}
  - {name: "OAT with online NMS", method: oat-online-nms}
  - {name: "HAT", method: hat}
  - {name: "MATR", method: matr}
  - {name: "CommitNet (ours)", method: commitnet}

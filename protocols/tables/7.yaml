title: Inference time
measured_on: {thumos14-captions: {}}
timed: true
rows:
  - {name: "OAT-OSN; segment 64", method: oat-osn, changes: {model.window_steps: 64, model.anchor_steps: [4, 8, 16, 32, 48, 64]}}
  - {name: "MATR; segment 64", method: matr, changes: {model.segment_steps: 64}}
  - {name: "MATR; segment 16", method: matr, changes: {model.segment_steps: 16}}

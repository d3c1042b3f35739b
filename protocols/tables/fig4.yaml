title: Segment size
measured_on: {thumos14-captions: {}}
rows:
  - {name: "MATR; segment 8", method: matr, changes: {model.segment_steps: 8}}
  - {name: "MATR; segment 16", method: matr, changes: {model.segment_steps: 16}}
  - {name: "MATR; segment 32", method: matr, changes: {model.segment_steps: 32}}
  - {name: "MATR; segment 64", method: matr, changes: {model.segment_steps: 64}}
  - {name: "OAT-OSN; segment 8", method: oat-osn, changes: {model.window_steps: 8, model.anchor_steps: [4, 8]}}
  - {name: "OAT-OSN; segment 16", method: oat-osn, changes: {model.window_steps: 16, model.anchor_steps: [4, 8, 16]}}
  - {name: "OAT-OSN; segment 32", method: oat-osn, changes: {model.window_steps: 32, model.anchor_steps: [4, 8, 16, 32]}}
  - {name: "OAT-OSN; segment 64", method: oat-osn, changes: {model.window_steps: 64, model.anchor_steps: [4, 8, 16, 32, 48, 64]}}

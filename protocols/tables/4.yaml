title: Memory modules
measured_on: {thumos14-captions: {seeds: 3}}
timed: true
parameters_of: [network.encoder, network.memory_module]
rows:
  - {name: "MAT memory", method: matr, changes: {model.memory_module: mat, model.use_flag: false, model.encoder_layers: 0}}
  - {name: "E2E-LOAD memory", method: matr, changes: {model.memory_module: e2e-load, model.use_flag: false, model.encoder_layers: 0}}
  - {name: "MATR memory", method: matr}

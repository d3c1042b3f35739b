title: Ablation of the modules
measured_on: {thumos14-captions: {seeds: 3}}
rows:
  - {name: "MATR", method: matr}
  - {name: "w/o flag token", method: matr-no-flag}
  - {name: "w/o segment encoder", method: matr, changes: {model.encoder_layers: 0}}
  - {name: "single decoder", method: matr-single-decoder}
  - {name: "w/o splitting query", method: matr, changes: {model.split_queries: false}}
  - {name: "w/o sampling", method: matr, changes: {model.memory_stride: 1}}
  - {name: "w/o pos embedding", method: matr, changes: {model.query_positions: false}}
  - {name: "w/o DIoU loss", method: matr, changes: {loss.diou_weight: 0}}

_base_: ../oad-threshold/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, training.updates: 10000}
  - {model.width: 160, model.feedforward_width: 320, model.dropout: 0.1, training.updates: 10000}
  - {training.updates: 26000}

_base_: ../oad-threshold/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 80, model.feedforward_width: 160, training.updates: 2700}
  - {model.width: 128, model.feedforward_width: 256, model.dropout: 0.1, training.updates: 3000}
  - {training.updates: 7000}

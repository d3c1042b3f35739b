_base_: ../oad-threshold/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, training.updates: 4500}
  - {model.width: 128, model.feedforward_width: 256, model.dropout: 0.1, training.updates: 5300}
  - {training.updates: 11000}

_base_: ../actionformer/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, training.updates: 1900}
  - {model.width: 128, model.feedforward_width: 256, training.updates: 2700}
  - {training.updates: 4800}

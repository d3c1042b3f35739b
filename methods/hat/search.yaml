_base_: ../oat-osn/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.feedforward_width: 192, model.encoder_layers: 2, training.updates: 2300}
  - {model.width: 128, model.feedforward_width: 256, training.updates: 3900}
  - {training.updates: 6500}
datasets:
  _delete_: true  # those of oat-osn

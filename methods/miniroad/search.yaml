_base_: ../oad-threshold/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {model.width: 96, model.embedding_width: 96, training.updates: 3500}
  - {model.width: 160, model.embedding_width: 160, model.dropout: 0.1, training.updates: 3300}
  - {training.updates: 10000}

_base_: ../p-gcn/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {proposals.curves.width: 48, model.graph_width: 96, model.context_width: 48, training.updates: 1600,
     proposals.curves.training.updates: 2100}
  - {proposals.curves.width: 96, model.graph_width: 192, model.context_width: 96, training.updates: 2200,
     proposals.curves.training.updates: 3000}
  - {training.updates: 3700, proposals.curves.training.updates: 5000}

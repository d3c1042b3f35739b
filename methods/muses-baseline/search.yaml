_base_: ../p-gcn/search.yaml
sizes:  # each trains within the cap of docs/tuning.md
  - {}
  - {proposals.curves.width: 48, model.trunk_widths: [48, 72], model.head_width: 144, training.updates: 1500,
     proposals.curves.training.updates: 2000}
  - {proposals.curves.width: 96, model.trunk_widths: [64, 96], model.head_width: 192, training.updates: 2000,
     proposals.curves.training.updates: 2600}
  - {training.updates: 4100, proposals.curves.training.updates: 5500}

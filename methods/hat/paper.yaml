_base_: ../oat-osn/paper.yaml
model: {history_steps: 256, history_queries: 16, compression_layers: 5, refinement_layers: 2, fusion_layers: 5}
loss: {history_learning_rate_scale: 0.01}

datasets:
  muses:
    model: {history_steps: 300, window_steps: 150, anchor_steps: [4, 9, 18, 37, 75, 112, 150]}

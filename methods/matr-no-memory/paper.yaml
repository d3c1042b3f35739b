_base_: ../matr/paper.yaml
model: {memory_segments: 0}
datasets:
  muses:
    model: {memory_segments: 0}

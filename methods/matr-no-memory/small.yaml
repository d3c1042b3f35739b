_base_: ../matr/small.yaml
model: {memory_segments: 0}

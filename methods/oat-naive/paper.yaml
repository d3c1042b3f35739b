_base_: ../oat-osn/paper.yaml
decoding: {rule: naive}

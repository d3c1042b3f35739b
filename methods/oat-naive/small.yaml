_base_: ../oat-osn/small.yaml
decoding: {rule: naive, score_threshold: 0.2}

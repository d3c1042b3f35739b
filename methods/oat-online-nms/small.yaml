_base_: ../oat-osn/small.yaml
decoding: {rule: online-nms, score_threshold: 0.05}

_base_: ../oat-naive/paper.yaml
decoding: {rule: online-nms, flush_steps: 64}

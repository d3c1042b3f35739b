_base_: ../oat-osn/paper.yaml
decoding: {rule: online-nms, flush_steps: 64}

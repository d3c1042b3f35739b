_base_: ../oat-osn/small.yaml
decoding: {rule: online-nms}

_base_: ../oat-naive/small.yaml
decoding: {rule: online-nms}

_base_: ../oat-naive/small.yaml
osn_training: {updates: 1500, batch_size: 128, learning_rate: 3.0e-3}
decoding: {rule: osn}

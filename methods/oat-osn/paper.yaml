_base_: ../oat-naive/paper.yaml
osn_training: {epochs: 5, batch_size: 128, optimizer: adam, learning_rate: 1.0e-4, weight_decay: 1.0e-4,
               schedule: steps, cycle_epochs: 3, cycle_decay: 0.1}
decoding: {rule: osn, osn_threshold: 0.1}

model: {kind: miniroad, embedding_width: 2048, width: 1024, dropout: 0.2, window_steps: 128}
# `steps` with no decay keeps the learning rate constant.
training: {epochs: 10, batch_size: 16, optimizer: adamw, learning_rate: 1.0e-4, weight_decay: 0.05, schedule: steps}
decoding: {threshold: 0.3}

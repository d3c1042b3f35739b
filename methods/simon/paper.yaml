model: {kind: simon, width: 256, feedforward_width: 256, heads: 8, layers: 4, dropout: 0.1, past_steps: 7,
        clip_steps: 128, focal_alpha: 0.25, focal_gamma: 2}
training: {epochs: 16, batch_size: 256, optimizer: adam, learning_rate: 1.0e-4, weight_decay: 1.0e-4, clip_norm: 1,
           schedule: steps, cycle_epochs: 3, cycle_decay: 0.5}
decoding: {threshold: 0.3}

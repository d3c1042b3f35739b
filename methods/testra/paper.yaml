model: {kind: testra, width: 1024, feedforward_width: 1024, heads: 16, dropout: 0.2, xavier: false, kaiming: true,
        work_steps: 32, long_samples: 512, long_stride: 4, decay: 0.97,
        smoothing_queries: 16, compression_queries: 32, compression_layers: 2, decoder_layers: 2, skip_ambiguous: true}
training: {epochs: 25, batch_size: 16, optimizer: adam, learning_rate: 7.0e-5, weight_decay: 5.0e-5,
           schedule: damped-cosine, warmup_fraction: 0.4}
decoding: {threshold: 0.3}

model: {width: 2048, layers: 4, mixer_width: 512, mixer_blocks: 2, crop_steps: 48, conservativeness: 0.025}
# 512 updates of warm-up, then a cosine that would end at update 3,072.
training: {updates: 2048, batch_size: 64, learning_rate: 3.0e-4, betas: [0.9, 0.9], weight_decay: 0.01,
           clip_norm: 2.5, schedule_stretch: 1.5, warmup_fraction: 0.16667, floor_learning_rate: 1.0e-6,
           average_decay: 0.999}
classifier:
  {width: 512, feedforward_width: 2048, heads: 8, layers: 3, dropout: 0.1, input_steps: 64, sample_ends: true,
   training: {updates: 3072, batch_size: 64, learning_rate: 1.0e-4, weight_decay: 0.01}}

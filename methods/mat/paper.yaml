model: {kind: mat, width: 1024, feedforward_width: 1024, heads: 4, dropout: 0, xavier: false, kaiming: true,
        rgb_width: null, work_steps: 32, long_samples: 256, long_stride: 4, groups: 8, group_queries: 16, layers: 2,
        anticipation_steps: 8, generator_queries: 32, future_steps: 48, skip_ambiguous: true}
training: {epochs: 25, batch_size: 16, optimizer: adam, learning_rate: 7.0e-5, weight_decay: 5.0e-5,
           schedule: damped-cosine, warmup_fraction: 0.4, average_decay: 0.999}
decoding: {threshold: 0.3}

# Where the flow part begins, in each two-stream release of features.
datasets:
  thumos14:
    model: {rgb_width: 2048}
  thumos14-testra:
    model: {rgb_width: 2048}
  thumos14-oadtr-anet:
    model: {rgb_width: 2048}
  thumos14-actionformer:
    model: {rgb_width: 1024}
  thumos14-opentad:
    model: {rgb_width: 1024}
  multithumos:
    model: {rgb_width: 1024}

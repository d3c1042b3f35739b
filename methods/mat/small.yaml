_base_: ../small-recipe.yaml
model: {kind: mat, width: 48, feedforward_width: 96, heads: 2, dropout: 0, xavier: true, rgb_width: null,
        work_steps: 16, long_samples: 32, long_stride: 4, groups: 4, group_queries: 2, layers: 1,
        anticipation_steps: 2, generator_queries: 4, future_steps: 8}
training: {updates: 3000}
decoding: {threshold: 0.3}

datasets:
  demo:
    training: {updates: 600}

_base_: ../small-recipe.yaml
model: {kind: mat, width: 48, feedforward_width: 96, heads: 2, dropout: 0, xavier: true, rgb_width: null,
        work_steps: 16, long_samples: 32, long_stride: 4, groups: 4, group_queries: 2, layers: 1,
        anticipation_steps: 2, generator_queries: 4, future_steps: 8, skip_ambiguous: true}
training: {updates: 3000}
decoding:
  threshold: {fit: {over_root_classes: 0.8, at_least: 0.1, at_most: 0.4, multiple_of: 0.01}}
  smoothing: {fit: {seconds: 0.2, at_most: 0.6, multiple_of: 0.05}}
  min_steps: {fit: {short: 0.55, at_least: 1, at_most: 8}}

datasets:
  demo:
    training: {updates: 600}
    decoding: {threshold: 0.35, smoothing: 0, min_steps: 4}
  thumos14-actionness:
    decoding: {threshold: 0.35, smoothing: 0, min_steps: 4}

_base_: ../small-recipe.yaml
model: {kind: testra, width: 64, feedforward_width: 128, heads: 4, dropout: 0, xavier: true, skip_ambiguous: true,
        work_steps: 16, long_samples: 32, long_stride: 4, decay: 0.85,
        smoothing_queries: 4, compression_queries: 4, compression_layers: 1, decoder_layers: 2}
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

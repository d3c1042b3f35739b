_base_: ../small-recipe.yaml
model: {kind: simon, width: 64, feedforward_width: 128, heads: 4, layers: 2, dropout: 0, past_steps: 7,
        clip_steps: 32, focal_alpha: 0.25, focal_gamma: 2}
training: {updates: 6400, batch_size: 128}
decoding:
  threshold: {fit: {over_root_classes: 0.8, at_least: 0.1, at_most: 0.4, multiple_of: 0.01}}
  smoothing: {fit: {seconds: 0.17, at_most: 0.5, multiple_of: 0.05}}
  min_steps: {fit: {short: 0.55, at_least: 1, at_most: 8}}

datasets:
  demo:
    training: {updates: 1280}
    decoding: {threshold: 0.35, smoothing: 0, min_steps: 4}
  thumos14-actionness:
    decoding: {threshold: 0.4, smoothing: 0, min_steps: 4}

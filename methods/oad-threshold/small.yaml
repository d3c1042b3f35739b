_base_: ../small-recipe.yaml
model: {kind: mlp, width: 256, dropout: 0}
training: {updates: 4000, batch_size: 256}
decoding:
  threshold: {fit: {over_root_classes: 0.7, at_least: 0.1, at_most: 0.4, multiple_of: 0.01}}
  smoothing: {fit: {seconds: 0.24, at_most: 0.8, multiple_of: 0.05}}
  min_steps: {fit: {short: 0.55, at_least: 1, at_most: 8}}

datasets:
  demo:
    decoding: {threshold: 0.35, smoothing: 0.7, min_steps: 4}
  thumos14-actionness:
    decoding: {threshold: 0.35, smoothing: 0, min_steps: 4}

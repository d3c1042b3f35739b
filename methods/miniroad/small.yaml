_base_: ../small-recipe.yaml
model: {kind: miniroad, embedding_width: 64, width: 64, dropout: 0, window_steps: 32}
training: {updates: 3000, batch_size: 128}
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

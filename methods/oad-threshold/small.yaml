_base_: ../small-recipe.yaml
model: {kind: mlp, width: 256, dropout: 0}
training: {updates: 4000, batch_size: 256}
decoding: {threshold: 0.2, smoothing: 0.7, min_steps: 8}

datasets:
  demo:
    decoding: {threshold: 0.35, min_steps: 4}
  thumos14-actionness:
    decoding: {threshold: 0.35, smoothing: 0, min_steps: 4}

_base_: ../small-recipe.yaml
model: {kind: mlp, width: 256, dropout: 0}
training: {updates: 4000, batch_size: 256}
decoding: {threshold: 0.3, smoothing: 0.8, min_steps: 4}

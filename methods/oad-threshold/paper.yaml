# No paper defines this baseline. This preset is its size for wide backbone features, and is not tuned.
data: {standardize: true}
model: {kind: mlp, width: 1024, dropout: 0.3}
training: {epochs: 10, batch_size: 256, learning_rate: 3.0e-4, weight_decay: 0.05}
decoding: {threshold: 0.3, smoothing: 0.7, min_steps: 2}

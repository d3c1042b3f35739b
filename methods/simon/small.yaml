_base_: ../small-recipe.yaml
model: {kind: simon, width: 64, feedforward_width: 128, heads: 4, layers: 2, dropout: 0, past_steps: 7,
        clip_steps: 32, focal_alpha: 0.25, focal_gamma: 2}
training: {updates: 6400, batch_size: 128}
decoding: {threshold: 0.3}

datasets:
  demo:
    training: {updates: 1280}

_base_: ../small-offline-recipe.yaml
model: {heads: 2, window_steps: 19}
crops: {max_steps: 512}
training: {batch_size: 4}

datasets:
  50salads:
    data: {offset_sigma: 1}
  gtea:
    data: {offset_sigma: 1}

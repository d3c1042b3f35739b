_base_: ../small-offline-recipe.yaml
data: {offset_sigma: 1}
model: {heads: 2, window_steps: 19}
crops: {max_steps: 512}
training: {batch_size: 4}

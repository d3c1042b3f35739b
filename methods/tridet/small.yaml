_base_: ../small-offline-recipe.yaml
model: {wide_kernel_steps: 11, initial_sigma: 0.1, bins: 16}
crops: {max_steps: 1024}
loss: {iou_power: 0.2}
training: {batch_size: 2}

datasets:
  50salads:
    data: {offset_sigma: 1.6}
  gtea:
    data: {offset_sigma: 1.6}

_base_: ../small-refiner-recipe.yaml
model: {trunk_widths: [32, 48], head_width: 96}

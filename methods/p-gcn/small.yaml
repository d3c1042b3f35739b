_base_: ../small-refiner-recipe.yaml
model: {graph_width: 64, graph_dropout: 0.1, children: 4}

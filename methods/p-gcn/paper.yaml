_base_: ../paper-refiner-recipe.yaml
model: {graph_width: 512, graph_dropout: 0.7, children: 4}
training: {epochs: 1400}
decoding: {nms_iou: 0.32}

datasets:
  muses: {decoding: {nms_iou: 0.35}}  # the released value for one stream

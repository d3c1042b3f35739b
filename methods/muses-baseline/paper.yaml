_base_: ../paper-refiner-recipe.yaml
model: {trunk_widths: [384, 512], head_width: 384}
training: {epochs: 400}
decoding: {nms_iou: 0.4}

datasets:
  muses:
    proposals: {section_steps: 400}
    training: {epochs: 30, cycle_epochs: 20}
    decoding: {candidates: 500}

summary: Synthetic features with planted actions, generated from a seed
layout: generated
synthetic: true
feature_width: 32
num_classes: 4
rate_hz: 4

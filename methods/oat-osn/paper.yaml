# The released size and recipe for THUMOS14. None was released for MUSES.
model:
  modalities: 1
  width: 1024
  feedforward_width: 2048
  encoder_layers: 3
  encoder_heads: 8
  decoder_layers: 5
  decoder_heads: 4
  dropout: 0.3
  xavier: false
  window_steps: 64
  anchor_steps: [4, 8, 16, 32, 48, 64]
training: {epochs: 5, batch_size: 128, optimizer: adam, learning_rate: 1.0e-4, weight_decay: 1.0e-4,
           schedule: steps, cycle_epochs: 3, cycle_decay: 0.1}
osn_training: {epochs: 5, batch_size: 128, optimizer: adam, learning_rate: 1.0e-4, weight_decay: 1.0e-4,
               schedule: steps, cycle_epochs: 3, cycle_decay: 0.1}
decoding: {rule: osn, score_threshold: 0.1, nms_iou: 0.3}

# These features join RGB and flow. As released, each half of a feature has its own projection.
datasets:
  thumos14: &two_streams
    model: {modalities: 2}
  thumos14-actionformer: *two_streams
  thumos14-oadtr-anet: &unequal_streams
    model: {modalities: 2, rgb_width: 2048}
  thumos14-opentad: *two_streams
  thumos14-testra: *unequal_streams
  multithumos: *two_streams

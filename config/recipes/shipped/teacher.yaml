# The teacher of the shipped models, from ImageNet.
extends: mobile-yolo
model: teacher
budget: {steps: 6500}
phases:
  - {until: 0.7, crop: 256, batch: 8}
  - {until: 0.9, crop: 384, batch: 6}
  - {until: 1, crop: 576, batch: 4}
optimiser:
  learning_rate: 0.001
  backbone_factor: 0.2
  # On a CPU these gradients would take two fifths of each step.
  frozen: [backbone.stages.0.*, backbone.stages.1.*, "*.conv_dw.*"]
augmentation: {distant: 0.08, night: 0.06, grey: 0.08}
validations: 10

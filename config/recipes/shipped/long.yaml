# The longest stage of all three models, under the teacher.
extends: mobile-yolo
budget: {steps: 6800}
phases:
  - {until: 0.76, crop: 256, batch: 16}
  - {until: 0.89, crop: 384, batch: 8}
  - {until: 1, crop: 576, batch: 4}
optimiser: {kind: muon, learning_rate: 0.003, backbone_factor: 1, decay: linear, warm_up: 0.015}
rendered: 0.17
augmentation:
  mosaic: 0.5
  whole: 0.08
  on_defect: 0.75
  min_scale: 0.65
  distant: 0.05
  grey: 0.09
  night: 0.08
  blur: 0.03
# The path counts from the root of the repository.
distillation: {teacher: models/stages/teacher.safetensors, maps: 4, scores: 0.5, boxes: 0.5}
validations: 12

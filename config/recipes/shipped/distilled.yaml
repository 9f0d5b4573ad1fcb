# Trained weights learn from the teacher, with more rendered views and more distant ones.
extends: mobile-yolo
budget: {steps: 4200}
phases:
  - {until: 0.7, crop: 256, batch: 8}
  - {until: 0.9, crop: 384, batch: 6}
  - {until: 1, crop: 576, batch: 4}
optimiser: {learning_rate: 0.002, backbone_factor: 1}
rendered: 0.3
augmentation: {distant: 0.06, erase_disc: 0.12}
# The path counts from the root of the repository.
distillation: {teacher: models/stages/teacher.safetensors, maps: 4, scores: 0.3, boxes: 0.3}
validations: 8

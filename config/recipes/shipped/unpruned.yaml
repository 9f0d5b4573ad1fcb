# fs-yolo or lsd-yolo from nothing, just long enough for LAMP to have weights to rank.
extends: mobile-yolo
model: fs-yolo
budget: {minutes: 7}
phases:
  - {until: 1, crop: 224, batch: 8}
optimiser: {learning_rate: 0.004, backbone_factor: 1, final_factor: 0.3}
distillation: {teacher: mobile-yolo, maps: 8}
validations: 3

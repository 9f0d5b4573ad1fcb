# The unpruned network, from nothing.
extends: student
model: lsd-yolo
budget: {minutes: 6.5}
phases:
  - {until: 1, crop: 448, batch: 32}
optimiser: {learning_rate: 0.004, final_factor: 0.05}
distillation: {maps: 6}
augmentation: {night: 0.12, grey: 0.12}

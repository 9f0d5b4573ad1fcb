# The unpruned network, from nothing.
extends: student
model: fs-yolo
budget: {minutes: 5}
phases:
  - {until: 1, crop: 448, batch: 32}
optimiser: {learning_rate: 0.004, final_factor: 0.05}
distillation: {maps: 6}

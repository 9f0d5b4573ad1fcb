extends: student
model: mobile-yolo
budget: {minutes: 7}
optimiser: {backbone_factor: 0.6}
distillation: {maps: 3}

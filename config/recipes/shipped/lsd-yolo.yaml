# The training that follows the cut. Railway cameras work at night, and often in grey.
extends: student
model: lsd-yolo
budget: {minutes: 8}
optimiser: {learning_rate: 0.003}
augmentation: {night: 0.18, grey: 0.18}

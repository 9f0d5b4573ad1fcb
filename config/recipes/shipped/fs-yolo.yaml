# The training that follows the cut.
extends: student
model: fs-yolo
budget: {minutes: 8}
optimiser: {learning_rate: 0.003}

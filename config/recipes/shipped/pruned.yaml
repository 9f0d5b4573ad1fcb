# The long training, which goes into the pruned network that ships.
extends: mobile-yolo
budget: {minutes: 55}
optimiser: {learning_rate: 0.003, backbone_factor: 1}
distillation: {teacher: mobile-yolo, maps: 4, scores: 0.3, boxes: 0.3}
validations: 10

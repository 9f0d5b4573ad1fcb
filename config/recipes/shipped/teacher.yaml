# The teacher of every shipped model: ConvNeXt-pico from ImageNet under a wide YOLO11 neck.
extends: data
model: teacher
budget: {minutes: 3.6}
phases:
  - {until: 0.6, crop: 448, batch: 32}
  - {until: 1, crop: 640, batch: 20}
optimiser: {learning_rate: 0.0012, backbone_factor: 0.25, weight_decay: 0.05}
validations: 8
augmentation: {night: 0.1, grey: 0.1}

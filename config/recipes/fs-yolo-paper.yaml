# The FS-YOLO paper's training. "assumed" marks what it does not state: those values are the
# documented defaults of Ultralytics, on which it builds. Its seeds are 0, 1234 and 2025.
model: fs-yolo
image_size: 640
budget: {epochs: 200}
phases:
  - {until: 1, crop: 640, batch: 16}
loss: gfl
optimiser:
  kind: sgd
  learning_rate: 0.01
  momentum: 0.937
  weight_decay: 0.0005
  decay: linear       # assumed
  final_factor: 0.01  # assumed
  warm_up: 0.015      # assumed: three epochs
  sum_over: 64        # assumed
  average: 0.9999     # assumed
# The paper names flipping, mirroring, brightness, translation, scaling, rotation and mosaic.
augmentation:
  mosaic: 1           # assumed
  mosaic_until: 0.95  # assumed: off for the last ten epochs
  whole: 0.5          # assumed
  on_defect: 0
  min_scale: 0.5      # assumed
  max_scale: 1.5      # assumed
  stretch: 0
  translate: 0.1      # assumed
  mirror: 0.5         # assumed
  upside_down: 0.5    # assumed
  quarter_turn: 0
  rotate: 1           # assumed
  degrees: 10         # assumed: Ultralytics' default is none
  hue: 0
  saturation: 0
  brightness: 0.4     # assumed
  grey: 0
  fog: 0
  blur: 0
validations: 200

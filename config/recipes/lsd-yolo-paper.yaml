# The LSD-YOLO paper's training. It describes its day-to-night synthesis, and states no loss,
# optimiser or schedule. Everything taken from fs-yolo-paper is therefore assumed here.
extends: fs-yolo-paper
model: lsd-yolo
image_size: 640       # assumed: the size that it deploys at
loss: yolo            # assumed: YOLO11's
augmentation:
  night: 0.5          # assumed: the paper darkens its daytime photos once, before training
  upside_down: 0      # assumed: Ultralytics' default, as are the four below
  rotate: 0           # assumed
  hue: 0.015          # assumed
  saturation: 0.7     # assumed
  brightness: 0.4     # assumed

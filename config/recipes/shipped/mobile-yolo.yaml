# Follows mobile-yolo-start. The other shipped recipes take their data from this one.
# Budgets are minutes of one core; the model card has the commands.
budget: {minutes: 15}
phases:
  - {until: 0.55, crop: 256, batch: 8}
  - {until: 0.8, crop: 384, batch: 6}
  - {until: 1, crop: 576, batch: 4}
optimiser: {learning_rate: 0.0015, backbone_factor: 0.5}
sources:
  closeups: {share: 0.8}
  cplid: {share: 0.17, set_aside: 0.15}
  wires: {share: 0.03, set_aside: 0.2}
rendered: 0.12
augmentation:
  mosaic: 0.3
  whole: 0.2
  on_defect: 0.75
  max_scale: 1.5
  distant: 0.03
  stretch: 0.15
  quarter_turn: 0.35
  rotate: 0.4
  degrees: 30
  hue: 0.03
  saturation: 0.6
  brightness: 0.45
  erase_disc: 0.1
  grey: 0.06
  night: 0.02
  fog: 0.02
  blur: 0.02
validations: 6

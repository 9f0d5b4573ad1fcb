# The data and augmentation of every shipped model. Not a run of its own.
budget: {minutes: 5}
sources:
  closeups: {share: 0.8}
  cplid: {share: 0.17, set_aside: 0.15}
  wires: {share: 0.03, set_aside: 0.2}
rendered: 0.12
augmentation:
  mosaic: 0.6
  mixup: 0.12
  whole: 0.2
  on_defect: 0.75
  min_scale: 0.6
  max_scale: 1.5
  distant: 0.1
  stretch: 0.15
  quarter_turn: 0.35
  rotate: 0.4
  degrees: 30
  hue: 0.03
  saturation: 0.6
  brightness: 0.45
  erase_disc: 0.1
  grey: 0.06
  night: 0.05
  fog: 0.04
  blur: 0.05
  rain: 0.02
validations: 6

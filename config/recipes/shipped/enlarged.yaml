# The last stage: distant, healthy strings as large as the second look shows them.
extends: long
budget: {steps: 400}
phases:
  - {until: 0.65, crop: 384, batch: 8}
  - {until: 1, crop: 576, batch: 4}
optimiser: {learning_rate: 0.0007, warm_up: 0.05}
sources:
  closeups: {share: 0.58}
  cplid: {share: 0.36, set_aside: 0.15, enlarge: 2.5}
  wires: {share: 0.06, set_aside: 0.2, enlarge: 2}
rendered: 0.12
distillation: {teacher: null}
validations: 1

# For weights that already know insulators, on a few dozen to a few thousand new photos.
extends: small
budget: {minutes: 8}
phases:
  - {until: 0.6, crop: 384, batch: 8}
  - {until: 1, crop: 576, batch: 4}
optimiser: {learning_rate: 0.0006, backbone_factor: 0.5, warm_up: 0.1}
validations: 8

# A first few minutes from ImageNet, on the close-ups alone.
extends: small
budget: {minutes: 4}
optimiser: {kind: adamw}

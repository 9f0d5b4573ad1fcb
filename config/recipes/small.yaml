# For a small budget on a CPU. Defects need many crops and whole strings need large ones,
# so the crops start small and grow.
model: mobile-yolo
budget: {minutes: 30}
phases:
  - {until: 0.6, crop: 256, batch: 8}
  - {until: 0.85, crop: 384, batch: 6}
  - {until: 1, crop: 576, batch: 4}
optimiser: {kind: muon, learning_rate: 0.002, backbone_factor: 0.5}
augmentation: {mosaic: 0.3, on_defect: 0.8}

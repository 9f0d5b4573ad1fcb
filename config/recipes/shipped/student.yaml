# What every student shares. Not a run of its own.
extends: data
phases:
  - {until: 1, crop: 576, batch: 20}
optimiser: {learning_rate: 0.002, final_factor: 0.01}
distillation: {teacher: models/parents/teacher.safetensors}
compile: true

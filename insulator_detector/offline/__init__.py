"""Training, pruning and export: the only part that imports torch."""

"""Structured LAMP pruning, with fine-tuning between its rounds."""

"""Rendered, synthetic scenes with their ground truth."""

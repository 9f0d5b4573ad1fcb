"""From pixels to boxes: the model file, the backends and the Detector."""

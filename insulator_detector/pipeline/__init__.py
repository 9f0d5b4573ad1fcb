"""Settings, and a frame's way from its source to its results."""

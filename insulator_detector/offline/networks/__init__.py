"""The detection networks, assembled from shared blocks."""

"""From boxes to findings: tracks, positions and the store."""

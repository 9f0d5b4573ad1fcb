"""Camera frames: encodings and photo files, turned into BGR pixels."""

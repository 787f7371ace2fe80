"""The study on disk: its paths, lock, journal and checkpoints."""

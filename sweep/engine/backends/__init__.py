"""What the engine runs on. Each backend holds all that is its framework's own."""

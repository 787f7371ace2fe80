"""The engine's TensorFlow backend."""

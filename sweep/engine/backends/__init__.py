"""What is TensorFlow's or JAX's own. `importing` starts one, and `chosen` gives it to the engine.

Each backend's package has the same names. Their docstrings are in the one for TensorFlow.
"""

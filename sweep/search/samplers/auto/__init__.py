"""The sampler `auto`: a Gaussian process over configurations and epochs, in NumPy alone.

`sampler` reads an Optuna study into a `table`, placed by `coordinates`, and picks `observations`.
The `process` is fitted to those, and `acquisition` looks for the configuration that promises most.
"""

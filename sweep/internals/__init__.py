"""The private names of dependencies, in one module for each. No other code may use one.

Each has a test in tests/internals that fails if the name stops doing its job, and pyproject.toml
bounds its dependency above.
"""

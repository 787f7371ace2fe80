"""Bridges to other tools: Keras's `fit`, Optuna's studies and W&B's sweep files."""

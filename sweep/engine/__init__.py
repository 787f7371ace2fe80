"""The `model` trainer's engine: one compiled loop that trains any Keras network, alone or stacked.

`trainer` is where a worker enters. It gets a model from the user's `build` (`builder`), makes a
pure function of it (`network`, `heads`), traces that into loops (`program`, `optimizers`) and runs
them epoch by epoch (`stack`). `restore` gets a trained model out of a study. Only `backends`
imports TensorFlow: the rest is written in keras.ops and NumPy.
"""

"""The `model` trainer's engine: one compiled loop that trains any Keras network, alone or stacked.

`trainer` is where a worker enters. It gets a model from the user's `build` (`builder`), and makes a
pure function of it (`network`) with a loss and metrics (`measures`, `heads`). Trials are sorted
into stacks (`sorting`), each with traced loops (`program`, `optimizers`) that are checked against
plain Keras (`choice`, `verification`) and run epoch by epoch (`stack`). `restore` and `evaluation`
get a trained model out of a study.

Only `backends` imports TensorFlow or JAX: the rest is written in keras.ops and NumPy.
"""

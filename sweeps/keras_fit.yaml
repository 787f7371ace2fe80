# A Keras program that keeps its own model, callbacks and call to fit.
function: own_code/keras_fit.py:train
preload: [keras]
maximize: val_accuracy
trials: 12
epochs: 20
params:
  lr: {float: [1e-4, 3e-2], log: true}
  units: [32, 64, 128]
  dropout: {float: [0, 0.5]}

# A Lightning program that keeps its own module and Trainer. It needs `pip install lightning`.
function: own_code/lightning_fit.py:train
preload: [lightning]
maximize: val_accuracy
scheduler: asha
trials: 9
epochs: 9
params:
  lr: {float: [1e-4, 3e-2], log: true}
  units: [32, 64, 128]

# Every trial trains for one epoch. The best third go on to epoch 3, then to 9, then to 27.
# Raise trials or epochs and run it again: paused trials can still be promoted.
model: mlp
data: digits
maximize: val_accuracy
scheduler: asha
trials: 81
epochs: 27
params:
  batch_size: 50
  optimizer: [momentum, adam]
  lr: {float: [1e-4, 1], log: true}
  l2: {float: [1e-7, 1e-2], log: true}

# Softmax regression on 8 x 8 digits. Nothing to download, and done in seconds.
model: logreg
data: digits
maximize: val_accuracy
trials: 48
epochs: 20
params:
  batch_size: 100
  optimizer: [sgd, momentum, adagrad, adam]
  lr: {float: [1e-3, 3], log: true}
  l2: {float: [1e-7, 1e-2], log: true}
  momentum: {float: [0.5, 0.99], when: {optimizer: momentum}}
start_with:
  - {optimizer: sgd, lr: 0.01}  # the classic baseline

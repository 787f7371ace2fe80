# Twelve networks train side by side. Every three epochs the worst give way to altered copies of
# the best. sweep.load("runs/pbt").lineage() is the schedule of lr and l2 that was found.
model: mlp
data: digits
maximize: val_accuracy
scheduler: {pbt: {interval: 3}}
trials: 12
epochs: 30
params:
  batch_size: 50
  optimizer: momentum
  lr: {float: [1e-3, 1], log: true}
  l2: {float: [1e-7, 1e-2], log: true}

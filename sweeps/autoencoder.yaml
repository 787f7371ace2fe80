# Squeezes each digit into 16 numbers. Each trial's folder gets pictures/reconstructions.png.
# It runs on data: fashion_mnist too, which takes longer.
model: autoencoder
data: digits
minimize: val_error
trials: 12
epochs: 30
params:
  batch_size: 50
  code: 16
  kind: [dense, conv]
  lr: {float: [2e-3, 3e-2], log: true}
  l2: {float: [1e-8, 1e-4], log: true}
  shift: [0, 1]
  schedule: staircase
  decay_epochs: 10
  decay_rate: 0.5

# Two convolutions with pooling on Fashion-MNIST. `sweep eval` then scores the best trial on the
# test images.
model: cnn
data: fashion_mnist
maximize: val_accuracy
sampler: grid
epochs: 15
params:
  filters: 16
  units: 256
  dropout: 0.25
  batch_size: 100
  lr: [2e-3, 4e-3]
  schedule: cosine
  decay_epochs: 15

# A 256-128 network on Fashion-MNIST. `sweep eval` then scores the best trial on the test images.
model: mlp
data: fashion_mnist
maximize: val_accuracy
sampler: grid
epochs: 20
params:
  layers: {value: [256, 128]}
  dropout: [0.1, 0.25]
  batch_size: 100
  lr: [1e-3, 2e-3]
  schedule: cosine
  decay_epochs: 20

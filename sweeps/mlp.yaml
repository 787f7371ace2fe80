# How deep and how wide? At depth 0 there is no hidden layer, so nothing else about one is swept.
model: mlp
data: digits
maximize: val_accuracy
trials: 32
epochs: 20
params:
  batch_size: 50
  lr: {float: [3e-4, 3e-2], log: true}
  depth: [0, 1, 2]
  width: {choice: [32, 128], when: {depth: [1, 2]}}
  activation: {choice: [relu, tanh], when: {depth: [1, 2]}}
  dropout: {choice: [0.0, 0.2], when: {depth: [1, 2]}}

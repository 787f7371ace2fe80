# Which digit, where, and which way up? val_loss is the sum over the three heads.
model: attributes
data: placed_digits
minimize: val_loss
trials: 10
epochs: 8
params:
  batch_size: 64
  trunk: [mlp, conv]
  lr: {float: [1e-3, 1e-2], log: true}
  layers: {choice: [[256], [128, 128]], when: {trunk: mlp}}
  filters: {choice: [8, 16], when: {trunk: conv}}

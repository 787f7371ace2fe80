# A new head on a frozen MobileNet. The base has ImageNet's weights if Keras has them cached, and
# random ones if not: the run says which, and downloads nothing.
# For your own images, write data: {path: FOLDER}, and try more of the base's 13 blocks.
model: transfer
data: digits
maximize: val_accuracy
sampler: grid
epochs: 5
params:
  batch_size: 50
  blocks: 5
  units: [0, 64]
  lr: [3e-3, 1e-2]

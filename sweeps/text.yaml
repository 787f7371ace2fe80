# Embedded words of generated hotel reviews. A window of one word cannot see what "not" denies.
# For your own table, write data: {path: FILE, target: COLUMN, text: [COLUMN]}.
model: text
data: reviews
maximize: val_accuracy
sampler: grid
epochs: 5
params:
  batch_size: 50
  window: [1, 3]
  lr: [3e-3, 1e-2]

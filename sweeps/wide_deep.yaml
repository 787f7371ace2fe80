# Linear, deep or both, on a generated table of subscribers.
# For your own table, write data: {path: FILE, target: COLUMN}.
model: wide_deep
data: customers
maximize: val_accuracy
trials: 16
epochs: 10
params:
  batch_size: 100
  kind: [linear, deep, both]
  lr: {float: [1e-3, 3e-2], log: true}
  l2: {float: [1e-7, 1e-3], log: true}
  crosses: {choice: [false, true], when: {kind: [linear, both]}}
  layers: {choice: [[32], [64, 32]], when: {kind: [deep, both]}}
start_with:
  - {kind: linear, crosses: false, lr: 0.01}  # logistic regression, the baseline

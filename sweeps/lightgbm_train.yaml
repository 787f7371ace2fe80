# Boosted trees, where a round is an epoch. It needs `pip install lightgbm`.
function: own_code/lightgbm_train.py:train
minimize: val-binary_logloss
scheduler: {asha: {min_resource: 20}}
trials: 27
epochs: 180
params:
  learning_rate: {float: [0.01, 0.5], log: true}
  num_leaves: {int: [4, 32]}
  min_data_in_leaf: {int: [5, 50]}

# Boosted trees, where a round is an epoch. It needs `pip install xgboost`.
function: own_code/xgboost_train.py:train
minimize: val-logloss
trials: 20
epochs: 300
params:
  eta: {float: [0.01, 0.5], log: true}
  max_depth: {int: [2, 6]}
  subsample: {float: [0.5, 1]}

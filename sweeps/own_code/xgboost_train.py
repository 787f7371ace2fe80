"""An XGBoost program. Its one changed line is the call to `train`."""

import xgboost
from sklearn.datasets import load_breast_cancer

import sweep

x, y = load_breast_cancer(return_X_y=True)
training, validation = xgboost.DMatrix(x[:400], y[:400]), xgboost.DMatrix(x[400:], y[400:])


def train(trial):
    params = {"objective": "binary:logistic", "seed": trial.seed, **trial.params}
    evals = [(training, "train"), (validation, "val")]
    sweep.xgboost.train(trial, params, training, evals=evals, early_stopping_rounds=20)

"""A LightGBM program. Its one changed line is the call to `train`."""

import lightgbm
from sklearn.datasets import load_breast_cancer

import sweep

x, y = load_breast_cancer(return_X_y=True)
training, validation = lightgbm.Dataset(x[:400], y[:400]), lightgbm.Dataset(x[400:], y[400:])


def train(trial):
    params = {"objective": "binary", "verbosity": -1, "seed": trial.seed, **trial.params}
    sweep.lightgbm.train(trial, params, training, valid_sets=[validation], valid_names=["val"])

"""What the tests of the four helpers share."""

import numpy as np
from trainers_support import LoneTrial

from sweep.store.checkpoints import list_checkpoints
from sweep.store.paths import TrialPaths

_random = np.random.default_rng(0)
X = _random.normal(size=(400, 6)).astype("float32")
Y = (X[:, 0] * X[:, 1] + X[:, 2] + _random.normal(size=400)).astype("float32")


def trained(folder, function, *pauses, **keys):
    """A trial that paused after each of those epochs, and then went on to its end."""
    keys["checkpoints"] = {"keep": 999} | keys.get("checkpoints", {})
    trial = LoneTrial(folder, function, **keys)
    for until in (*pauses, None):
        trial.train(until)
        assert trial.status == ("paused" if until else "complete"), trial.refusal or trial.log
    return trial


def checkpoints(trial):
    """Its checkpoints' folders, by epoch."""
    return {each.epoch: each.path for each in list_checkpoints(TrialPaths(trial.dir))}


def best_epoch(trial, metric):
    column = trial.column(metric)
    return min(column, key=column.get)

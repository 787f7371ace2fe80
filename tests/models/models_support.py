"""Trains a shipped sweep's model in this process."""

import numpy as np
from engine.engine_support import Worker
from ruamel.yaml import YAML
from support import REPOSITORY

from sweep.data.loading import load_data
from sweep.engine.restore import Recipe, load_model
from sweep.store.state import Run


def shipped(name, folder, **keys):
    """A worker for sweeps/NAME.yaml, which has checked its parameters and objective."""
    written = YAML(typ="safe").load(REPOSITORY / "sweeps" / f"{name}.yaml")
    return Worker(folder, **{**written, **keys})


def built_in(name):
    return load_data(name, REPOSITORY, seed=0)


def train_and_resume(worker, epochs, **params):
    """Trains the trial `t`, stopping after epoch 1 to prove that doing so changes nothing.

    Returns its last metrics, and its model as loaded from the checkpoint alone.
    """
    straight = worker.train(2, straight=params)
    worker.train(1, t=params)
    np.testing.assert_equal(worker.train(2, t=params), straight)
    if epochs > 2:
        worker.train(epochs, t=params)
    assert len(worker.history["t"]) == epochs
    spec = worker.setup.spec.model_copy(update={"model": None})  # so `build` cannot be a fallback
    recipe = Recipe(Run(spec, 0.0, ".", {}, {}, 0), params, 0, REPOSITORY, REPOSITORY)
    return worker.history["t"][-1], load_model(worker.checkpoints("t")[-1].path, recipe)

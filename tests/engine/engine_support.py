"""Trains through the real worker code, in this process, so that TensorFlow is imported once."""

import dataclasses
import os
from collections import defaultdict
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

from sweep.engine.backends.importing import import_backend
from sweep.engine.preload import data_for
from sweep.protocol import AssignedTrial, Assignment, Ended, Halt, Progress, Verdict
from sweep.spec.schema import Spec
from sweep.store.checkpoints import list_checkpoints
from sweep.store.paths import StudyPaths
from sweep.store.weights import read_weights
from sweep.usercode import importing
from sweep.worker.assignment import train_assignment
from sweep.worker.setup import Setup

BACKEND = os.environ.get("KERAS_BACKEND", "tensorflow")
import_backend(BACKEND)
only_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="needs TensorFlow")

import keras  # noqa: E402

from sweep.engine.batches import batch_order  # noqa: E402
from sweep.engine.builder import Builder  # noqa: E402
from sweep.engine.limits import stateful_batch_size  # noqa: E402
from sweep.engine.options import settings_of  # noqa: E402
from sweep.engine.trainer import ModelTrainer  # noqa: E402

HERE = Path(__file__).parent


def budget(xla):
    """The keys of a sweep whose training is long enough to repay XLA, or else too short."""
    return {"epochs": 10**6 if xla else 99}


def spy(monkeypatch, name):
    """The keyword arguments of each call that is made from now on to a function of TensorFlow."""
    import tensorflow as tf

    calls, function = [], getattr(tf, name)
    monkeypatch.setattr(tf, name, lambda *a, **keys: calls.append(keys) or function(*a, **keys))
    return calls


class Coordinator:
    """The other end of a worker's link. It can halt the worker at the nth time of asking."""

    def __init__(self, halt_at=None):
        self.messages, self._polls, self._halt_at = [], 0, halt_at
        self.send, self._is_halting = self.messages.append, False

    def poll(self):
        self._polls += 1
        self._is_halting = self._polls == self._halt_at
        return self._is_halting

    def recv(self):
        is_halting, self._is_halting = self._is_halting, False
        return Halt() if is_halting else Verdict(True, None)


class Worker:
    """Trials are known by name. Training a name again resumes it.

    Unless it `may_be_slow`, training must stay on the fast path: a fault there would otherwise
    pass unseen, since the plain path takes over.
    """

    def __init__(self, folder, model="logreg", data="digits", may_be_slow=False, **keys):
        self._may_be_slow = may_be_slow
        goal = {} if "maximize" in keys else {"minimize": "val_loss"}
        spec = Spec(**{"model": model, "data": data, "trials": 1, "epochs": 99, **goal, **keys})
        self.setup = Setup(spec, HERE, StudyPaths(Path(folder)))
        self.trainer = ModelTrainer(self.setup)
        self.history, self.ended, self._attempts = defaultdict(list), {}, defaultdict(int)

    @cached_property
    def data(self):
        return data_for(self.setup)

    @cached_property
    def builder(self):
        return Builder(importing.load(importing.qualified(self.setup.spec.model, "build"), HERE))

    def train(self, epochs, halt_at=None, seed=0, **trials):
        """Trains these trials as one stack, and returns the first one's weights.

        `seed` may be a dict with one for each.
        """
        names, assigned = list(trials), []
        for number, name in enumerate(names):
            done, tries = len(self.history[name]), self._attempts[name]
            self._attempts[name] += 1
            own = seed[name] if isinstance(seed, dict) else seed
            assigned.append(
                AssignedTrial(number, name, trials[name], own, tries + 1, done, tries, [], None)
            )
        link, stacker = Coordinator(halt_at), _Stacker(self.trainer.train)
        assignment = Assignment(assigned, epochs, False, share=len(assigned))
        train_assignment(self.setup, stacker, assignment, link, lambda log: nullcontext())
        for message in link.messages:
            if isinstance(message, Progress):
                self.history[names[message.number]].append(message.report.metrics)
            elif isinstance(message, Ended):
                self.ended[names[message.number]] = message
        if self.ended[names[0]].status == "failed":
            raise RuntimeError(self.log(names[0]))
        assert self._may_be_slow or "sweep: this" not in self.log(names[0]), self.log(names[0])
        return self.weights(names[0]) if self.checkpoints(names[0]) else None

    def log(self, name):
        return self.setup.paths.trial(name).log.read_text()

    def checkpoints(self, name):
        return list_checkpoints(self.setup.paths.trial(name))

    def weights(self, name):
        return read_weights(self.checkpoints(name)[-1].path)

    def column(self, name, metric):
        return [metrics[metric] for metrics in self.history[name]]


@dataclasses.dataclass
class _Stacker:
    train: object

    def width(self, params):
        return 1000


def assert_same(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def assert_close(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 2e-4, 2e-5, err_msg=name)


def compile_like_engine(model, settings, **keys):
    """Gives `model` Keras's own optimizer, penalty and, if it states none, loss."""
    for weight in model.trainable_weights if settings["l2"] else ():
        if weight.name.endswith("kernel") and not weight.regularizer:
            weight.regularizer = keras.regularizers.L2(settings["l2"])
    name = settings["optimizer"].replace("momentum", "sgd")
    config = {"learning_rate": settings["lr"], "global_clipnorm": settings["clip_norm"]}
    if name in ("sgd", "rmsprop"):
        config["momentum"] = settings["momentum"]
    if name == "adamw":
        config["weight_decay"] = settings["weight_decay"]
    if model.compiled:
        stated = model._compile_config.config
        keys |= {key: stated[key] for key in ("loss", "loss_weights", "metrics")}
    else:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        keys |= {"loss": loss, "metrics": ["accuracy"]}
    model.compile(keras.optimizers.get({"class_name": name, "config": config}), **keys)


def fit_like_engine(worker, params, epochs):
    """The same network under Keras's `fit`, on the engine's batch order."""
    builder, data, history = worker.builder, worker.data, defaultdict(list)
    model, settings = builder.build(data, builder.arguments(params), 0), settings_of(params)
    compile_like_engine(model, settings, jit_compile=False)
    size = len(data.train[0])
    for epoch in range(epochs):
        order = batch_order(size, None if stateful_batch_size(model) else 0, epoch)
        x, y = keras.tree.map_structure(lambda array: array[order], data.train)  # noqa: B023
        keys = {"batch_size": settings["batch_size"], "shuffle": False, "verbose": 0}
        for name, values in model.fit(
            x, y, validation_data=data.validation, **keys
        ).history.items():
            history[name] += values
    return model, history

"""Trains a Case of random_networks.py with plain Keras, and holds each route to the result."""

from collections import defaultdict
from functools import cached_property, partial

import numpy as np
from engine_support import Worker, batch_order, keras
from random_networks import BATCH, EXCLUSIVE, ON_TENSORFLOW, Case
from sklearn.metrics import f1_score, roc_auc_score
from trainers_support import LoneTrial

import sweep
from sweep.engine.backends.chosen import backend
from sweep.engine.options import settings_of
from sweep.engine.saving import model_from
from sweep.errors import SweepError
from sweep.internals.keras import mask_of
from sweep.store.checkpoints import list_checkpoints
from sweep.store.paths import TrialPaths
from sweep.store.weights import read_arrays

EPOCHS = 2


class Comparison:
    """Each of `through_model` and `through_fit` asserts that its route does what Keras does, and
    returns the reasons that it logged for leaving the fast path.
    """

    def __init__(self, seed, folder):
        self.case, self._folder = Case(seed), folder
        self._settings = settings_of(self.case.params)
        self._train, self._validation = self.case.arrays(0), self.case.arrays(1)

    def through_model(self):
        case, scores = self.case, self._scores()
        data = {"name": "random_networks.py:load", "case": case.seed}
        goal = {"maximize": list(scores)} if scores else {}
        keys = {"params": {"case": case.seed}, "may_be_slow": True, **goal}
        worker = Worker(self._folder / "model", "random_networks.py:build", data, **keys)
        trials = {"other": case.params | {"lr": 0.003}} if case.is_stacked else {}
        trials["trial"] = case.params
        for epochs in range(1 if case.resumes else EPOCHS, EPOCHS + 1):
            worker.train(epochs, **trials)
        assert len(worker.history["trial"]) == EPOCHS, worker.log("trial")
        history = {name: worker.column("trial", name) for name in worker.history["trial"][0]}
        _assert_figures(history, self._plain[1])
        _assert_figures({name: history[name][-1] for name in scores}, scores)
        self._assert_model(worker.checkpoints("trial")[-1].path, case.network)
        return [line for line in worker.log("trial").splitlines() if line.startswith("sweep: this")]

    def through_fit(self):
        histories = []

        def train(trial):
            assert trial.seed == 0
            model, arguments = self._compiled(), self._arguments()
            if self.case.is_stream:
                arguments |= self._stream()
            else:
                arguments |= _named(self._train) | {"shuffle": not self.case.is_stateful}
            histories.append(sweep.keras.fit(trial, model, **arguments).history)

        trial = LoneTrial(self._folder / "fit", train, epochs=EPOCHS)
        if self.case.resumes:
            assert trial.train(until=1).status == "paused", trial.log
        assert trial.train().status == "complete", trial.log
        _assert_figures(histories[-1], self._plain[1])
        self._assert_model(list_checkpoints(TrialPaths(trial.dir))[-1].path)
        return [line for line in trial.log.splitlines() if "Keras's own loop" in line]

    @cached_property
    def _plain(self):
        """The model after Keras's `fit` on the engine's batches, its history and first weights."""
        model, history = self._compiled(run_eagerly=ON_TENSORFLOW), defaultdict(list)
        initial = model.get_weights()
        for epoch in range(EPOCHS):
            if self.case.is_stream:
                data = self._stream(epoch)
            else:
                data = _named(self.case.cut(self._train, self._order(epoch))) | {"shuffle": False}
            fitted = model.fit(**self._arguments() | data, initial_epoch=epoch, epochs=epoch + 1)
            for name, values in fitted.history.items():
                history[name] += values
        if any(size % BATCH for size in self.case.sizes):
            # Keras weighs each output's loss by example when eager, but by batch when traced.
            parts = ("first_loss", "second_loss")
            history = {name: v for name, v in history.items() if not name.endswith(parts)}
        return model, history, initial

    def _compiled(self, **keys):
        """The network as `fit` needs it: with all that the engine would supply."""
        case, settings = self.case, self._settings
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(0)
        with backend.building():  # for the engine's initial weights
            model = case.network()
        for weight in model.trainable_weights if settings["l2"] else ():
            if weight.name.endswith("kernel"):
                weight.regularizer = _with_l2(weight.regularizer, settings["l2"])
        keys["loss"] = case.for_each(lambda output: output.loss(False))
        if case.states == "nothing" or (case.states == "loss" and "add_loss" not in case.blocks):
            figures = case.for_each(lambda output: [_Pooled(*output.figure())])
            keys["weighted_metrics" if case.has_weights else "metrics"] = figures
        keys |= case.stated(converted=True)
        model.compile(self._optimizer(), **keys, jit_compile=not ON_TENSORFLOW)
        return model

    def _optimizer(self):
        settings, schedules = self._settings, keras.optimizers.schedules
        rate, steps = settings["lr"], -(-self.case.sizes[0] // BATCH)
        rate = {
            "constant": rate,
            "staircase": schedules.ExponentialDecay(rate, steps, 0.5, staircase=True),
            "half_life": schedules.ExponentialDecay(rate, steps, 0.5),
            "cosine": schedules.CosineDecay(rate, steps),
        }[settings["schedule"]]
        name = settings["optimizer"].replace("momentum", "sgd")
        own = {"sgd": ["momentum"], "rmsprop": ["momentum"], "adamw": ["weight_decay"]}
        keys = {key: settings[key] for key in own.get(name, ())}
        kind = type(keras.optimizers.get(name))
        optimizer = kind(rate, global_clipnorm=settings["clip_norm"], **keys)
        if self.case.input == "words" and ON_TENSORFLOW:
            optimizer.apply = partial(_apply_dense, optimizer.apply)
        return optimizer

    def _arguments(self):
        weights = self._settings["class_weight"]
        if weights == "balanced":
            counts = np.bincount(self._train[1])
            weights = dict(enumerate(counts.mean() / counts))
        validation = self._validation
        if self.case.is_stream:
            validation = self.case.stream(validation, lambda: _batched(range(self.case.sizes[1])))
        size = None if self.case.is_stream else BATCH
        return {
            "validation_data": validation,
            "class_weight": weights,
            "batch_size": size,
            "verbose": 0,
        }

    def _order(self, epoch):
        count = self.case.sizes[0]
        if not self.case.is_stream:
            return batch_order(count, None if self.case.is_stateful else 0, epoch)
        import tensorflow as tf

        from sweep.engine.backends.tensorflow.batches import StreamBatches

        numbers = StreamBatches(tf.data.Dataset.range(count), count, 0)
        numbers.position = [epoch, 0]
        return next(numbers.chunk(epoch, 0, 1).source).numpy()

    def _stream(self, first=0):
        """The arguments for `fit` to read each epoch in the engine's order."""
        orders, epochs = [self._order(epoch) for epoch in range(EPOCHS)], [first]
        note = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: epochs.append(epoch))
        stream = self.case.stream(self._train, lambda: _batched(orders[epochs[-1]]))
        return {"x": stream, "shuffle": False, "callbacks": [note]}

    def _scores(self):
        """scikit-learn's val_auc and val_f1 for the first output of the plain model."""
        case, output = self.case, self.case.outputs[0]
        if output.kind == "numbers" or case.tests_itself or case.is_stateful:
            return {}
        x, y, *weights = self._validation
        is_alone = len(case.outputs) == 1
        y, prefix = (y, "val_") if is_alone else (y["first"], "val_first_")
        chances = np.zeros((*x.shape[: 1 + case.is_stepwise], output.width))
        for rows in _batched(range(len(x))):  # a network may be swayed by how far x is padded
            found = self._plain[0](case.cut(self._validation, rows)[0], training=False)
            found = np.asarray(output.probabilities(found if is_alone else found["first"]))
            chances[rows, : found.shape[1]] = found
        weights = weights[0] if weights else np.ones(chances.shape[:-1])
        real = x != 0 if case.is_stepwise and case.input == "words" else weights > 0
        y, chances, keys = y[real], chances[real], {"sample_weight": weights[real]}
        if output.kind in EXCLUSIVE:
            y, chosen = y if y.ndim == 1 else y.argmax(1), chances.argmax(1)
            present = np.unique(y)
            area = np.mean([roc_auc_score(y == c, chances[:, c], **keys) for c in present])
        else:
            chosen, area = chances > 0.5, roc_auc_score(y, chances, **keys)
        mean = "binary" if output.width <= 2 else "macro"
        f1 = f1_score(y, chosen, average=mean, zero_division=0, **keys)
        return {f"{prefix}auc": area, f"{prefix}f1": f1}

    def _assert_model(self, checkpoint, rebuild=None):
        arrays, (plain, _, initial) = read_arrays(checkpoint)[0], self._plain
        try:
            loaded = model_from(arrays)
        except SweepError:  # as `trial.model()` does
            loaded = model_from(arrays, rebuild)
        for weight, found, start in zip(plain.weights, loaded.get_weights(), initial, strict=True):
            # Adam makes whole steps out of the rounding in a gradient that should be zero.
            room = 0.01 * np.abs(weight.numpy() - start).max() + 3e-4
            np.testing.assert_allclose(found, weight.numpy(), 0, room, err_msg=weight.path)
        outputs = []
        for model in (loaded, plain):
            for layer in model.layers:
                if getattr(layer, "stateful", False):
                    layer.reset_state()
            outputs.append(keras.tree.flatten(model(self._validation[0][:BATCH])))
        for found, expected in zip(*outputs, strict=True):
            np.testing.assert_allclose(found, expected, 2e-3, 2e-3, err_msg="the outputs")


class _Pooled(keras.metrics.Mean):
    """A mean over all real steps. Keras's own metrics count padding, unless there are weights."""

    def __init__(self, name, function=None, **keys):
        super().__init__(name=name, **keys)
        self._function = function

    def update_state(self, y_true, y_pred, sample_weight=None):
        values = self._function(y_true, y_pred)
        weights = keras.ops.ones_like(values)
        for part in (sample_weight, mask_of(y_pred)):
            if part is not None:
                spread = part[(..., *[None] * (values.ndim - part.ndim))]
                weights *= keras.ops.cast(spread, "float32")
        super().update_state(keras.ops.ravel(values), keras.ops.ravel(weights))


def _assert_figures(found, expected):
    assert set(found) >= set(expected), f"{set(expected) - set(found)} are not in {set(found)}"
    for name, values in expected.items():
        room = 5e-3 if name.endswith("roc") else 5e-4  # an output may cross one of its thresholds
        np.testing.assert_allclose(found[name], values, room, 1e-5, err_msg=name)


def _apply_dense(apply, gradients, weights):
    """On TensorFlow, Keras squares the gradients of a word that recurs in a batch one by one. The
    engine adds them first, as Keras does on other backends.
    """
    pairs = zip(gradients, weights, strict=True)
    return apply([keras.ops.add(g, keras.ops.zeros_like(w)) for g, w in pairs], weights)


def _named(arrays):
    return dict(zip(("x", "y", "sample_weight"), arrays, strict=False))


def _batched(order):
    return np.split(np.array(order), range(BATCH, len(order), BATCH))


def _with_l2(own, strength):
    l2 = keras.regularizers.L2(strength)
    return (lambda weight: own(weight) + l2(weight)) if own else l2

"""sweep.keras on JAX or PyTorch, in a process that `support.without_tensorflow` starts."""

import keras
import numpy as np
import pytest
from trainers_support import LoneTrial

import sweep
from sweep.engine.batches import batch_order
from sweep.engine.saving import model_from
from sweep.store.checkpoints import list_checkpoints
from sweep.store.paths import TrialPaths
from sweep.store.weights import read_arrays

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(48, 4)).astype("float32"), RANDOM.integers(3, size=48)
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)
        self.last = keras.layers.Dense(3)

    def call(self, x, training=False):
        return self.last(self.dropout(self.norm(x, training=training), training=training))


class Summing(keras.callbacks.Callback):
    """Its state is a tensor, and it reads the model within an epoch."""

    total = 0.0

    def on_train_batch_end(self, batch, logs=None):
        self.total = self.total + keras.ops.stop_gradient(keras.ops.sum(self.model.weights[0]))

    def on_epoch_end(self, epoch, logs=None):
        logs["total"] = float(self.total)


def linear(optimizer="sgd"):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.compile(optimizer, LOSS)
    return model


def fitted(folder, build, arguments, epochs, stops=()):
    """The trial, its last model, and that of its last checkpoint, after a pause at each stop."""
    models = []

    def train(trial):
        models.append(sweep.keras.fit(trial, build(), verbose=0, **arguments()).model)

    trial = LoneTrial(folder, train, epochs=epochs)
    for stop in (*stops, None):
        assert trial.train(until=stop).status == ("paused" if stop else "complete"), trial.log
    return trial, models[-1], read_arrays(list_checkpoints(TrialPaths(trial.dir))[-1].path)[0]


def outputs(model):
    return keras.ops.convert_to_numpy(model(X, training=False))


def test_a_resume_is_exact_and_its_checkpoint_gives_the_model(tmp_path):
    def build():
        model = Subclassed()
        model.compile(keras.optimizers.Adam(0.1), LOSS, metrics=["accuracy"])
        return model

    def arguments():
        plateau = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_delta=9)
        keys = {"batch_size": 12, "validation_split": 0.25, "callbacks": [plateau, Summing()]}
        return {"x": X, "y": Y, **keys}

    whole, expected, _ = fitted(tmp_path / "whole", build, arguments, 4)
    trial, model, saved = fitted(tmp_path / "paused", build, arguments, 4, stops=[2])
    assert trial.history == whole.history
    assert list(trial.column("learning_rate").values()) == pytest.approx([0.1, 0.1, 0.1, 0.05])
    np.testing.assert_equal(model.get_weights(), expected.get_weights())
    np.testing.assert_array_equal(outputs(model_from(saved)), outputs(expected))


def test_batches_come_in_the_order_that_they_do_on_tensorflow(tmp_path):
    arguments = {"x": X, "y": Y, "batch_size": 20, "steps_per_epoch": 2}
    _, model, _ = fitted(tmp_path, linear, lambda: arguments, 3, stops=[1])
    keras.utils.set_random_seed(0)
    expected = linear()
    for number in range(2):  # three epochs of two steps are two passes of three
        for rows in np.split(batch_order(len(X), 0, number), [20, 40]):
            expected.train_on_batch(X[rows], Y[rows])
    np.testing.assert_allclose(outputs(model), outputs(expected), atol=1e-6)


def test_averaged_weights_are_saved_as_they_were_scored(tmp_path):
    def build():
        return linear(keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.8))

    def arguments():
        swap = keras.callbacks.SwapEMAWeights()
        return {"x": X, "y": Y, "batch_size": 16, "validation_data": (X, Y), "callbacks": [swap]}

    trial, _, saved = fitted(tmp_path, build, arguments, 1)
    loss = float(LOSS(Y, outputs(model_from(saved))))
    assert loss == pytest.approx(trial.history[1]["val_loss"], rel=1e-5)


def test_save_and_restore_carry_a_hand_written_loop(tmp_path):
    first, second = linear("adam"), linear("adam")
    first.train_on_batch(X, Y)
    sweep.keras.save(first, tmp_path)
    sweep.keras.restore(second, tmp_path)
    for model in (first, second):
        model.train_on_batch(X, Y)
    np.testing.assert_equal(first.get_weights(), second.get_weights())


@pytest.mark.skipif(keras.backend.backend() != "torch", reason="PyTorch's own")
def test_pytorchs_own_modules_optimizers_and_noise_resume(tmp_path):
    import torch

    class Wrapping(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            layers = [torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.3), torch.nn.Linear(4, 3)]
            self.module = torch.nn.Sequential(*layers)
            self.own = torch.optim.Adam(self.module.parameters(), 0.1)
            self.compile(loss=LOSS)

        def call(self, x, training=False):
            return self.module(x, training=training)

        def train_step(self, data):
            self.own.zero_grad()
            (loss := LOSS(data[1], self(data[0], training=True))).backward()
            self.own.step()
            return {"loss": loss.detach(), "rows": len(data[0])}

    def arguments():
        return {"x": X, "y": Y, "batch_size": 16, "validation_data": (X, Y)}

    whole, expected, _ = fitted(tmp_path / "whole", Wrapping, arguments, 3)
    trial, _, saved = fitted(tmp_path / "paused", Wrapping, arguments, 3, stops=[1])
    assert trial.history == whole.history
    np.testing.assert_array_equal(outputs(model_from(saved)), outputs(expected))

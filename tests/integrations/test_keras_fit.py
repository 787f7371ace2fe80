"""sweep.keras.fit beside `model.fit`, and a resumed run beside an unbroken one."""

import itertools
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from trainers_support import LoneTrial

import sweep
from sweep.engine.saving import model_from
from sweep.store.checkpoints import list_checkpoints
from sweep.store.paths import TrialPaths
from sweep.store.weights import read_arrays, read_weights
from sweep.worker.seeding import Seeder

RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.normal(size=(50, 4)), RANDOM.integers(3, size=50), RANDOM.random(50)
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.hidden, self.last = keras.layers.Dense(8, "relu"), keras.layers.Dense(3)
        self.dropout = keras.layers.Dropout(0.3)

    def call(self, x, training=False):
        return self.last(self.dropout(self.hidden(x), training=training))


class TwoOptimizers(keras.Model):
    """Like a GAN: no `call`, its own optimizers, and logs that are not metrics."""

    def __init__(self):
        super().__init__()
        self.parts = [keras.layers.Dense(1), keras.layers.Dense(1)]
        self.left, self.right = keras.optimizers.Adam(0.1), keras.optimizers.SGD(0.1, 0.9)

    def train_step(self, x):
        for part, optimizer in zip(self.parts, (self.left, self.right), strict=True):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((part(x + keras.random.normal(tf.shape(x))) - 1) ** 2)
            optimizer.apply(tape.gradient(loss, part.weights), part.weights)
        return {"loss": loss, "rows": tf.shape(x)[0]}


class Calls(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seen = []
        for stage, moment in itertools.product(("train", "epoch", "test"), ("begin", "end")):
            setattr(self, f"on_{stage}_{moment}", self.noting(f"{stage} {moment}"))

    def noting(self, name):
        def note(*arguments, logs=None):
            shown = [sorted(a) if isinstance(a, dict) else a for a in (*arguments, logs) if a]
            self.seen.append((name, shown, self.params["steps"], self.params["epochs"]))

        return note


def each_batch():
    return [keras.callbacks.TerminateOnNaN()]


def classifier(rate=0.01):
    model = Subclassed()
    model.compile(keras.optimizers.Adam(rate), LOSS, metrics=["accuracy"])
    return model


def recurrent():
    layers = [keras.layers.Reshape((2, 2)), keras.layers.LSTM(3)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    model.compile("sgd", LOSS)
    return model


def stateful():
    layers = [keras.layers.Reshape((2, 2)), keras.layers.GRU(3, stateful=True)]
    model = keras.Sequential([keras.Input(batch_shape=(10, 4)), *layers])
    model.compile("sgd", LOSS)
    return model


def adversaries():
    model = TwoOptimizers()
    model.compile()
    return model


def dataset():
    return tf.data.Dataset.from_tensor_slices((X.astype("float32"), Y)).batch(16)


def fitted(folder, build, arguments, epochs, stops=(), **keys):
    """The trial, and what its last call to `fit` returned, after a pause at each of `stops`."""
    histories = []

    def train(trial):
        histories.append(sweep.keras.fit(trial, build(), verbose=0, **arguments()))

    trial = LoneTrial(folder, train, epochs=epochs, **keys)
    for stop in stops:
        assert trial.train(until=stop).status == "paused", trial.log
    assert trial.train().status == "complete", trial.log
    return trial, histories[-1]


def loaded(checkpoint):
    return model_from(read_arrays(checkpoint)[0])


def assert_same_weights(one, other):
    for left, right in zip(one.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(left, right)


ARRAYS = {"x": X, "y": Y, "batch_size": 16}
AS_IN_KERAS = {
    "class weights": (classifier, {**ARRAYS, "class_weight": {0: 3}, "validation_split": 0.2}),
    "sample weights": (
        classifier,
        {**ARRAYS, "sample_weight": WEIGHTS, "validation_data": dataset(), "validation_freq": 2},
    ),
    "recurrent": (recurrent, {**ARRAYS, "steps_per_epoch": 2}),
    "own logs": (adversaries, {"x": X, "batch_size": 16}),
}


@pytest.mark.parametrize("case", AS_IN_KERAS)
def test_history_and_callback_calls_are_those_of_keras(case, tmp_path):
    build, arguments = AS_IN_KERAS[case]
    ours, theirs, arguments = Calls(), Calls(), {**arguments, "shuffle": False}
    _, history = fitted(tmp_path, build, lambda: {**arguments, "callbacks": [ours]}, 3)
    assert history.model.train_function is None  # so Keras's own loop did not run
    keras.utils.set_random_seed(0)
    expected = build().fit(**arguments, epochs=3, verbose=0, callbacks=[theirs])
    assert ours.seen == theirs.seen
    assert history.epoch == expected.epoch
    assert history.history == {k: pytest.approx(v, rel=1e-4) for k, v in expected.history.items()}


def impatient(more=()):
    """The loss never improves by enough, so the rate halves twice and it stops at epoch 6."""
    return {
        **ARRAYS,
        "validation_split": 0.2,
        "callbacks": [
            keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_delta=9),
            keras.callbacks.EarlyStopping(patience=5, min_delta=9, restore_best_weights=True),
            *more,
        ],
    }


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return fitted(
        tmp_path_factory.mktemp("unbroken"), classifier, impatient, 20, checkpoints={"keep": 9}
    )


@pytest.mark.parametrize("more", [list, each_batch])
def test_a_resume_is_exact_and_callbacks_keep_their_state(unbroken, more, tmp_path):
    trial, history = fitted(tmp_path, classifier, lambda: impatient(more()), 20, stops=[2])
    assert list(trial.column("learning_rate").values()) == pytest.approx(
        [0.01, 0.01, 0.01, 0.005, 0.005, 0.0025]
    )
    assert trial.early
    assert trial.history == unbroken[0].history
    assert history.history == unbroken[1].history
    assert_same_weights(history.model, unbroken[1].model)


def test_a_checkpoint_gives_weights_and_a_model(unbroken):
    first = list_checkpoints(TrialPaths(unbroken[0].dir))[0].path
    assert [w.shape for w in read_weights(first).values()] == [(4, 8), (8,), (8, 3), (3,)]
    # EarlyStopping put the first epoch's weights back.
    np.testing.assert_array_equal(loaded(first)(X), unbroken[1].model(X))


@pytest.mark.parametrize(
    ("build", "arguments"),
    [
        (adversaries, lambda: {"x": X}),
        (stateful, lambda: {**ARRAYS, "batch_size": 10}),
        (classifier, lambda: {"x": dataset(), "shuffle": False}),
    ],
)
def test_other_models_and_data_resume_exactly(build, arguments, tmp_path):
    whole, _ = fitted(tmp_path / "whole", build, arguments, 3)
    assert fitted(tmp_path / "paused", build, arguments, 3, stops=[1])[0].history == whole.history
    assert "will fail" not in whole.log


def test_a_halt_within_an_epoch_loses_nothing(tmp_path):
    begun = []

    def train(trial):
        callbacks = [
            keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2),
            keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: begun.append(1)),
            keras.callbacks.CSVLogger(trial.dir / "log.csv"),
        ]
        sweep.keras.fit(trial, classifier(), **ARRAYS, callbacks=callbacks)

    halted = LoneTrial(tmp_path / "halted", train, epochs=3).train(until=1)
    halted.train(halt=lambda: len(begun) == 2)
    assert list_checkpoints(TrialPaths(halted.dir))[-1].step == 1
    assert halted.train().history == LoneTrial(tmp_path, train, epochs=3).train().history
    assert len((halted.dir / "log.csv").read_text().splitlines()) == 4


def test_a_changed_rate_outlasts_the_checkpoint(tmp_path):
    def train(trial):
        model = classifier(trial.params["lr"])
        sweep.keras.fit(trial, model, X, Y, verbose=0)

    trial = LoneTrial(tmp_path, train, epochs=2, params={"lr": 0.5}).train(until=1)
    before = list_checkpoints(TrialPaths(trial.dir))[-1].path
    trial.train(params={"lr": 1e-30})
    after = list_checkpoints(TrialPaths(trial.dir))[-1].path
    assert before != after
    np.testing.assert_equal(*(next(iter(read_weights(path).values())) for path in (before, after)))


def test_other_epochs_are_refused(tmp_path):
    trial = LoneTrial(tmp_path, lambda t: sweep.keras.fit(t, classifier(), X, Y, epochs=9))
    assert "fit(epochs=9)" in trial.train(epochs=3).refusal


def test_a_fit_with_no_epochs_anywhere_is_refused(tmp_path):
    trial = LoneTrial(tmp_path, lambda t: sweep.keras.fit(t, classifier(), X, Y)).train()
    assert "needs a budget" in trial.refusal
    assert not trial.history


def test_every_trial_gets_the_same_names_from_keras():
    names, seeder = [], Seeder()
    for _ in range(2):
        with seeder.seeded(0):
            names.append(keras.metrics.AUC().name)
    assert names[0] == names[1]


def test_save_and_restore_carry_a_hand_written_loop(tmp_path):
    first, second = classifier(), classifier()
    first.train_on_batch(X, Y)
    sweep.keras.save(first, tmp_path)
    second(X)
    sweep.keras.restore(second, tmp_path)
    for model in (first, second):
        model.train_on_batch(X, Y)
    assert_same_weights(first, second)
    with pytest.raises(sweep.InputError, match="4 arrays of weights, but the model has 3"):
        sweep.keras.restore(recurrent(), tmp_path)


def latest(trial):
    return list_checkpoints(TrialPaths(trial.dir))[-1].path


class Scattered(keras.Model):
    """Its optimizers and generators are in a list, a dict, an inner model and a closure."""

    def __init__(self, outside):
        super().__init__()
        self.parts = [keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]) for _ in "abcd"]
        self.listed, self.named = [keras.optimizers.Adam(0.1)], {"a": keras.optimizers.Adam(0.1)}
        self.parts[2].compile(keras.optimizers.Adam(0.1))
        self.generator, self.outside = tf.random.Generator.from_seed(1), outside

    def train_step(self, x):
        last, generator = self.outside()
        x += self.generator.normal((4,)) + generator.normal((4,))
        optimizers = (*self.listed, self.named["a"], self.parts[2].optimizer, last)
        for part, optimizer in zip(self.parts, optimizers, strict=True):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(part(x) ** 2)
            optimizer.apply(tape.gradient(loss, part.weights), part.weights)
        return {"loss": loss}


def scattered():
    outside = keras.optimizers.Adam(0.1), tf.random.Generator.from_seed(2)
    model = Scattered(lambda: outside)
    model.compile()
    return model


@pytest.mark.parametrize("callbacks", [list, each_batch])
def test_optimizers_and_generators_resume_wherever_they_are(callbacks, tmp_path):
    def arguments():
        return {"x": X, "callbacks": callbacks()}

    _, whole = fitted(tmp_path / "whole", scattered, arguments, 2)
    trial, resumed = fitted(tmp_path / "paused", scattered, arguments, 2, stops=[1])
    assert_same_weights(resumed.model, whole.model)
    assert_same_weights(loaded(latest(trial)), whole.model)
    assert "own loop" not in trial.log


@pytest.mark.parametrize("on_epoch", [False, True])
def test_averaged_weights_are_saved_as_scored_and_outlast_a_raised_budget(on_epoch, tmp_path):
    def build():
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
        model.compile(keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.8), LOSS)
        return model

    def arguments():
        swap = keras.callbacks.SwapEMAWeights(on_epoch)
        return {**ARRAYS, "shuffle": False, "validation_data": (X, Y), "callbacks": [swap]}

    trial, _ = fitted(tmp_path, build, arguments, 1)
    trial.train(epochs=2)
    keras.utils.set_random_seed(0)
    expected = build().fit(**arguments(), epochs=2, verbose=0).history["val_loss"]
    assert list(trial.column("val_loss").values()) == pytest.approx(expected, rel=1e-5)
    assert float(LOSS(Y, loaded(latest(trial))(X))) == pytest.approx(expected[-1], rel=1e-5)


class Stepping(keras.Model):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.compile()

    def train_step(self, x):
        return {"loss": self.step(x), "rows": tf.shape(x)[0]}


def test_tensorflows_noise_is_fresh_after_a_resume_and_unmoved_by_the_check(tmp_path):
    def losses(name, stops):
        def build():
            return Stepping(lambda x: tf.random.normal((), seed=3) * tf.random.uniform(()))

        trial, _ = fitted(tmp_path / name, build, lambda: {"x": X}, 3, stops)
        assert "own loop" not in trial.log
        return list(trial.column().values())

    checked = losses("checked", [])
    assert losses("not checked again", []) == checked
    assert len(set(losses("resumed", [1, 2]))) == 3


def test_a_step_that_the_compiled_loop_gets_wrong_runs_in_keras(tmp_path):
    def build():
        traces = itertools.count()  # which makes no two graphs of the step agree
        return Stepping(lambda x: tf.reduce_max(x) + next(traces))

    trial, _ = fitted(tmp_path, build, lambda: {"x": X, "batch_size": 16}, 1)
    assert "own loop, not the compiled one: its loss on the first batch" in trial.log


def test_a_figure_for_each_class_is_reported_as_its_mean(tmp_path):
    def build():
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
        model.compile("adam", "categorical_crossentropy", metrics=[keras.metrics.F1Score()])
        return model

    trial, history = fitted(tmp_path, build, lambda: {"x": X, "y": np.eye(3)[Y]}, 1)
    assert trial.history[1]["f1_score"] == pytest.approx(np.mean(history.history["f1_score"]))


def test_a_model_that_cannot_be_loaded_says_so_at_its_first_save(tmp_path):
    def build():
        model = Stepping(tf.reduce_mean)
        model.lock = threading.Lock()
        return model

    trial, _ = fitted(tmp_path, build, lambda: {"x": X}, 2)
    assert trial.log.count("model() and export will fail") == 1
    with pytest.raises(sweep.SweepError, match="lock"):
        loaded(latest(trial))

"""The engine against a NumPy reference, against Keras's `fit`, and against itself."""

import numpy as np
import pytest
from engine_support import (
    Worker,
    assert_close,
    assert_same,
    budget,
    fit_like_engine,
    keras,
    only_tensorflow,
    spy,
)

from sweep.engine.batches import batch_order
from sweep.engine.dropout import dropout_constants, hashed_masks

DATA = "nets.py:load"
SGD = {"optimizer": "sgd", "lr": 0.3, "batch_size": 16}  # 70 examples, so the last batch is short


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Worker(tmp_path_factory.mktemp("plain"), "nets.py:plain", DATA)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return Worker(tmp_path_factory.mktemp("noisy"), "nets.py:augmented", DATA)


def test_softmax_regression_agrees_with_numpy(tmp_path):
    worker = Worker(tmp_path, "logreg", DATA)
    weights = worker.train(2, trial={**SGD, "l2": 0.01})
    (x, y), (x_val, y_val) = worker.data.train, worker.data.validation
    kernel, bias = np.zeros((6, 3)), np.zeros(3)

    def measure(x, y):
        odds = np.exp(x @ kernel + bias)
        p = odds / odds.sum(axis=1, keepdims=True)
        loss = -np.log(p[np.arange(len(y)), y]).mean() + 0.01 * (kernel**2).sum()
        return p, np.array([loss, (p.argmax(axis=1) == y).mean()])

    for epoch in range(2):
        totals = 0
        for rows in np.split(batch_order(70, 0, epoch), range(16, 70, 16)):
            p, means = measure(x[rows], y[rows])
            totals += means * len(rows) / 70
            error = (p - np.eye(3)[y[rows]]) / len(rows)
            kernel, bias = (
                kernel - 0.3 * (x[rows].T @ error + 0.02 * kernel),
                bias - 0.3 * error.sum(0),
            )
        names = ("loss", "accuracy", "val_loss", "val_accuracy")
        reported = [worker.history["trial"][epoch][name] for name in names]
        assert reported == pytest.approx([*totals, *measure(x_val, y_val)[1]], rel=1e-5)
    assert_close(weights, {"output/kernel": kernel, "output/bias": bias})
    assert worker.column("trial", "parameters") == [21, 21]
    assert min(worker.column("trial", "examples_per_second")) > 0


@pytest.mark.parametrize(
    "params",
    [
        {"optimizer": "sgd", "clip_norm": 0.2},
        {"optimizer": "momentum"},
        {"optimizer": "adagrad"},
        {"optimizer": "rmsprop", "momentum": 0.5},
        {"optimizer": "adam", "l2": 0.01},
        {"optimizer": "adamw", "weight_decay": 0.3},
    ],
    ids=lambda params: params["optimizer"],
)
def test_each_optimizer_agrees_with_keras(plain, params):
    name, params = f"keras-{params['optimizer']}", {"lr": 0.05, "batch_size": 16, **params}
    weights = plain.train(2, **{name: params})
    model, history = fit_like_engine(plain, params, 2)
    assert_close(weights, dict(zip(weights, model.get_weights(), strict=True)))
    for metric, values in history.items():
        assert plain.column(name, metric) == pytest.approx(values, rel=1e-4)


def test_own_losses_metrics_and_regularizers_agree_with_keras(tmp_path):
    worker = Worker(tmp_path, "nets.py:two_heads", {"name": DATA, "labels": "named"})
    params = {**SGD, "lr": 0.05, "stated": True}
    weights = worker.train(2, stated=params, other={**params, "lr": 0.01})
    model, history = fit_like_engine(worker, params, 2)
    assert_close(weights, dict(zip(weights, model.get_weights(), strict=True)))
    for metric in ("loss", "val_loss", "kind_accuracy", "size_rmse", "val_size_rmse"):
        assert worker.column("stated", metric) == pytest.approx(history[metric], rel=1e-4)
    last = worker.history["stated"][-1]
    assert last["val_size_loss"] == pytest.approx(last["val_size_rmse"] ** 2, rel=1e-5)

    worker.train(1, inferred={**params, "stated": False})
    assert {"kind_loss", "kind_accuracy", "val_size_loss"} < set(worker.history["inferred"][0])


@pytest.mark.parametrize("end", ["softmax", "sigmoid", "log_softmax", "hidden"])
def test_probabilities_train_as_logits_do(plain, end):
    assert_close(plain.train(2, **{end: {**SGD, "end": end}}), plain.train(2, logits=SGD))


def test_one_hot_and_text_labels_train_as_numbered_ones_do(plain, tmp_path):
    for labels in ("one_hot", "text"):
        worker = Worker(tmp_path / labels, "nets.py:plain", {"name": DATA, "labels": labels})
        assert_close(worker.train(2, trial=SGD), plain.train(2, logits=SGD))
    assert worker.data.info["classes"] == ["ant", "bee", "cat"]


def test_one_unit_tells_two_classes_apart_and_numbers_are_regressed(tmp_path):
    binary = Worker(tmp_path / "b", "nets.py:plain", {"name": DATA, "labels": "binary"})
    binary.train(15, trial={**SGD, "outputs": 1, "end": "sigmoid"})
    assert binary.column("trial", "accuracy")[-1] > 0.9
    numbers = Worker(tmp_path / "n", "logreg", {"name": DATA, "labels": "numbers"})
    assert numbers.train(15, trial=SGD)["output/kernel"] == pytest.approx(np.ones((6, 1)), abs=1e-3)
    assert "accuracy" not in numbers.history["trial"][0]


def test_a_tables_error_is_in_the_units_of_its_target(tmp_path):
    prices = np.tile([1000.0, 3000.0], 50)
    rows = (f"{size},{price}" for size, price in enumerate(prices))
    (tmp_path / "t.csv").write_text("\n".join(["size,price", *rows]))
    data = {"path": str(tmp_path / "t.csv"), "target": "price", "task": "regress"}
    worker = Worker(tmp_path, "logreg", data)
    worker.train(1, trial={"lr": 0.0})  # so it predicts the mean, about 2,000
    assert worker.column("trial", "abs_error") == pytest.approx([1000], rel=0.05)


@pytest.mark.parametrize("xla", [False, True])
def test_a_stack_agrees_with_its_trials_alone_and_survives_nan(tmp_path, xla):
    worker = Worker(tmp_path / "stack", "nets.py:noisy", DATA, **budget(xla))
    alone = Worker(tmp_path / "alone", "nets.py:noisy", DATA)
    shared = {**SGD, "l2": 1e-3, "momentum": 0.5}
    trials = {
        "plain": {**shared, "clip_norm": 100.0},
        "nan": {**shared, "lr": 1e38},
        "clipped": {**shared, "clip_norm": 0.1, "l2": 0.1, "momentum": 0.9, "schedule": "cosine"},
    }
    worker.train(3, **trials)
    assert worker.ended["nan"].status == "diverged"
    for name in ("plain", "clipped"):
        assert_close(worker.weights(name), alone.train(3, **{name: trials[name]}))
        for metric in ("loss", "val_loss", "val_accuracy", "grad_norm"):
            assert worker.column(name, metric) == pytest.approx(
                alone.column(name, metric), rel=1e-4
            )


def test_every_engine_parameter_changes_the_result(plain):
    stairs = {"schedule": "staircase", "decay_epochs": 1}
    changes = [
        {},
        {"lr": 0.1},
        {"momentum": 0.5},
        {"l2": 0.01},
        {"clip_norm": 0.1},
        stairs,
        {**stairs, "decay_rate": 0.1},
        {**stairs, "decay_epochs": 0.5},
        {"schedule": "cosine"},
        {"schedule": "half_life"},
        {"schedule": "half_life", "final_lr": 0.1},
    ]
    plain.train(2, **{f"change{i}": SGD | change for i, change in enumerate(changes)})
    adamw = {"optimizer": "adamw"}
    for change in ({"batch_size": 8}, {"steps_per_epoch": 2}, adamw, {**adamw, "weight_decay": 1}):
        plain.train(2, **{f"change{len(changes)}": SGD | change})
        changes.append(change)
    losses = np.sort([plain.column(f"change{i}", "val_loss")[-1] for i in range(len(changes))])
    assert np.diff(losses).min() > 1e-5


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ({"schedule": "staircase", "decay_rate": 0.1}, [0.4, 0.4, 0.04, 0.04, 0.004]),
        ({"schedule": "half_life", "final_lr": 0.2}, [0.4, 0.2 + 0.2 * 0.5**0.5, 0.3, None, 0.25]),
        ({"schedule": "cosine", "final_lr": 0.1}, [0.4, 0.25, 0.1, 0.1, 0.1]),
    ],
)
def test_the_rate_is_logged(plain, schedule, rates):
    name = schedule["schedule"]
    plain.train(5, **{name: {**SGD, "lr": 0.4, "decay_epochs": 2, **schedule}})
    for logged, rate in zip(plain.column(name, "learning_rate"), rates, strict=True):
        assert rate is None or logged == pytest.approx(rate)


def test_a_trial_is_the_same_after_others(noisy, tmp_path):
    noisy.train(1, seed=5, before={"lr": 0.1})
    noisy.train(1, also_before={"lr": 0.1})
    fresh = Worker(tmp_path, "nets.py:augmented", DATA)
    assert_same(noisy.train(2, after={}), fresh.train(2, alone={}))
    assert not np.array_equal(
        *(noisy.weights(n)["dense/kernel"] for n in ("before", "also_before"))
    )
    picture = fresh.setup.paths.trial("alone").pictures / "first_kernel.png"
    assert picture.read_bytes().startswith(b"\x89PNG")


@only_tensorflow
def test_so_is_one_that_draws_from_tensorflows_own_generator(tmp_path):
    worker = Worker(tmp_path, "nets.py:unseeded_noise", DATA, may_be_slow=True)
    assert_same(worker.train(2, first=SGD), worker.train(2, second=SGD))


def test_dropout_drops_its_share_independently():
    import keras

    layer = keras.layers.Dropout(0.5, seed=1)
    with hashed_masks([layer], dropout_constants([0.25])):
        first, second = (np.array(layer(np.ones((400, 256), "f"), training=True)) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.005)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


@pytest.mark.parametrize(
    "options", [{}, {"strides": 2}, {"strides": (3, 1)}, {"dilation_rate": 2}], ids=str
)
@only_tensorflow
def test_padding_first_changes_no_convolution(options):
    from sweep.engine.backends.tensorflow.convolutions import padded_first

    images = np.random.default_rng(0).normal(size=(2, 3, 8, 2)).astype("float32")
    layer = keras.layers.Conv2D(3, (4, 5), padding="same", **options)
    expected = layer(images)
    with padded_first(keras.Sequential([layer])):
        np.testing.assert_allclose(layer(images), expected, atol=1e-5)


@only_tensorflow
def test_a_step_with_max_pooling_has_its_own_graph_and_agrees_with_fit(tmp_path, monkeypatch):
    functions = spy(monkeypatch, "function")
    worker, params = Worker(tmp_path, "cnn"), {**SGD, "lr": 0.05, "filters": 2, "batch_size": 200}
    weights = worker.train(1, trial=params)
    assert sum("experimental_attributes" in options for options in functions) == 1
    model, _ = fit_like_engine(worker, params, 1)
    assert_close(weights, dict(zip(weights, model.get_weights(), strict=True)))

"""Networks that share a traced program train just as they would with one of their own."""

import sys

import numpy as np
import pytest
from engine_support import Worker, assert_close, assert_same, keras

from sweep.engine import outline, traced
from sweep.engine.backends.tensorflow import plan

tf = sys.modules["tensorflow"]  # as the engine imports it
DATA = "nets.py:load"
ADAM = {"lr": 0.05, "batch_size": 16}


@pytest.fixture
def programs(monkeypatch):
    """Every program that is made."""
    made, make = [], traced.Program
    monkeypatch.setattr(traced, "Program", lambda *args: made.append(make(*args)) or made[-1])
    return made


@pytest.mark.parametrize("xla", [False, True])
def test_widths_rates_and_seeds_share_one_trace(tmp_path, monkeypatch, programs, xla):
    monkeypatch.setattr(plan, "_XLA_NUMBERS", 0 if xla else float("inf"))
    second = ADAM | {"units": 1, "rate": 0.4}
    shared = Worker(tmp_path / "shared", "nets.py:of_plain_layers", DATA)
    shared.train(1, first=ADAM)
    weights = shared.train(2, seed=1, second=second)
    assert len(programs) == 1

    # The same bits whichever network was traced, so that a resume is exact.
    fresh = Worker(tmp_path / "fresh", "nets.py:of_plain_layers", DATA)
    assert_same(weights, fresh.train(2, seed=1, second=second))

    monkeypatch.setattr(traced, "outline_of", lambda *_: None)
    alone = Worker(tmp_path / "alone", "nets.py:of_plain_layers", DATA)
    assert_close(weights, alone.train(2, seed=1, second=second))
    for metric in ("loss", "val_loss", "val_accuracy", "parameters"):
        assert shared.column("second", metric) == pytest.approx(
            alone.column("second", metric), 1e-4
        )


@pytest.mark.parametrize(
    ("network", "others"),
    [
        ("of_plain_layers", [{"activation": "tanh"}, {"l2": 0.1}, {"rate": 0.0}]),
        ("two_dropouts", [{"first": 0.0, "second": 0.5}]),
        ("scaled_by_its_width", [{"units": 5}]),
    ],
)
def test_any_other_difference_gets_its_own(tmp_path, network, others):
    networks = Worker(tmp_path, f"nets.py:{network}", DATA).trainer._networks
    found = [networks.get(params, 0).program(traced.Variant(), 0) for params in ({}, *others)]
    assert len(set(found)) == len(found)


def test_dropout_outside_training_has_the_trials_own_rate(tmp_path, programs):
    shared, fresh = (Worker(tmp_path / name, "nets.py:always_dropping", DATA) for name in "ab")
    shared.train(1, first={"rate": 0.1})
    for worker in (shared, fresh):
        worker.train(1, second={"rate": 0.8})
    assert len(programs) == 2
    assert shared.column("second", "val_loss") == fresh.column("second", "val_loss")


@pytest.mark.parametrize(
    "options", [{"activation": "sparsemax"}, {"regularizer": "orthogonal"}], ids=str
)
def test_parts_that_read_their_sizes_still_train(tmp_path, options):
    assert Worker(tmp_path, "nets.py:reads_sizes", DATA).train(1, trial=options)


@pytest.mark.parametrize("name", sorted(outline._PLAIN_ACTIVATIONS))
def test_a_plain_activation_needs_no_size(name):
    traced_once = tf.function(keras.activations.get(name), autograph=False)
    graph = traced_once.get_concrete_function(tf.TensorSpec((None, None)))
    values = tf.constant([[-1.0, 0.5, 2.0]])
    np.testing.assert_allclose(graph(values), keras.activations.get(name)(values), 1e-5)


def test_a_build_that_draws_from_tensorflow_repeats(tmp_path):
    worker = Worker(tmp_path, "nets.py:random_start", DATA)
    first, again, other = (
        worker.builder.build(worker.data, {}, seed).layers[0].bias.numpy() for seed in (3, 3, 4)
    )
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(
    ("keys", "compiled"),
    [
        ({"trials": 4000, "params": {"lr": {"float": [0.1, 1]}}}, True),
        ({"trials": 4, "params": {"lr": {"float": [0.1, 1]}}}, False),
        ({"trials": 4000, "params": {"units": {"int": [4, 4000]}}}, False),
        ({"trials": 4000, "params": {"lr": {"float": [0.1, 1]}}, "stack": 1}, False),
    ],
)
def test_xla_compiles_only_what_enough_training_repays(tmp_path, keys, compiled):
    trainer = Worker(tmp_path, "nets.py:plain", DATA, **keys).trainer
    found = trainer._networks.get({}, 0).plan
    assert found.wants_xla(16, 5 * trainer._epochs_to_repay_xla, 1) == compiled

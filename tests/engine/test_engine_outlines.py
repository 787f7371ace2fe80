"""Networks that share a traced program train just as they would with one of their own."""

import sys

import numpy as np
import pytest
from engine_support import Worker, assert_close, assert_same, budget, keras, only_tensorflow, spy

from sweep.engine.outline import outline_of

tf = sys.modules.get("tensorflow")  # as the engine imports it
pytestmark = only_tensorflow  # test_engine_mixing.py has the counterpart
DATA = "nets.py:load"
ADAM = {"lr": 0.05, "batch_size": 16}


@pytest.fixture
def loops(monkeypatch):
    """An entry for each loop that is traced. A program has two: to train and to validate."""
    traced, loop = [], tf.while_loop

    def noting(*args, **keys):
        traced.extend([] if tf.executing_eagerly() else [keys])
        return loop(*args, **keys)

    monkeypatch.setattr(tf, "while_loop", noting)
    return traced


@pytest.mark.parametrize("xla", [False, True])
def test_widths_rates_and_seeds_share_one_trace(tmp_path, loops, xla):
    second = ADAM | {"units": 1, "rate": 0.4}
    shared = Worker(tmp_path / "shared", "nets.py:of_plain_layers", DATA, **budget(xla))
    shared.train(1, first=ADAM)
    weights = shared.train(2, seed=1, second=second)
    assert len(loops) == 2

    # The same bits whichever network was traced, so that a resume is exact.
    fresh = Worker(tmp_path / "fresh", "nets.py:of_plain_layers", DATA, **budget(xla))
    assert_same(weights, fresh.train(2, seed=1, second=second))

    alone = Worker(tmp_path / "alone", "nets.py:unshared", DATA)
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
def test_any_other_difference_gets_its_own(tmp_path, loops, network, others):
    worker = Worker(tmp_path, f"nets.py:{network}", DATA)
    for count, params in enumerate(({}, *others), 1):
        worker.train(1, **{f"trial{count}": params})
        assert len(loops) == 2 * count


def test_dropout_outside_training_has_the_trials_own_rate(tmp_path, loops):
    shared, fresh = (Worker(tmp_path / name, "nets.py:always_dropping", DATA) for name in "ab")
    shared.train(1, first={"rate": 0.1})
    for worker in (shared, fresh):
        worker.train(1, second={"rate": 0.8})
    assert len(loops) == 4
    assert shared.column("second", "val_loss") == fresh.column("second", "val_loss")


@pytest.mark.parametrize(
    "options", [{"activation": "sparsemax"}, {"regularizer": "orthogonal"}], ids=str
)
def test_parts_that_read_their_sizes_still_train(tmp_path, options):
    assert Worker(tmp_path, "nets.py:reads_sizes", DATA).train(1, trial=options)


def test_every_activation_that_shares_a_trace_needs_no_size(tmp_path):
    worker, values = Worker(tmp_path, "nets.py:reads_sizes", DATA), tf.constant([[-1.0, 0.5, 2.0]])
    sharing = []
    for name, activation in vars(keras.activations).items():
        try:
            model = worker.builder.build(worker.data, {"activation": name}, 0)
        except (TypeError, ValueError):
            continue  # not an activation of one argument
        if (outline := outline_of(model)) and outline.is_elastic:
            graph = tf.function(activation, autograph=False)
            graph = graph.get_concrete_function(tf.TensorSpec((None, None)))
            np.testing.assert_allclose(graph(values), activation(values), 1e-5)
            sharing.append(name)
    assert {"relu", "gelu", "softmax"} < set(sharing)


@pytest.mark.parametrize("own_seed", [None, 7])
def test_a_build_that_draws_from_tensorflow_repeats(tmp_path, own_seed):
    worker = Worker(tmp_path, "nets.py:random_start", DATA)

    def bias(seed, draws=True):
        model = worker.builder.build(worker.data, {"draws": draws, "seed": own_seed}, seed)
        return list(model.layers[0].bias.numpy())

    first = bias(3)
    assert first == bias(3)
    assert not any(bias(3, draws=False))  # after which a draw comes unexpected
    assert first == bias(3) != bias(4)


@pytest.mark.parametrize(
    ("keys", "compiled"),
    [
        ({"trials": 4000, "params": {"lr": {"float": [0.1, 1]}}}, True),
        ({"trials": 4, "params": {"lr": {"float": [0.1, 1]}}}, False),
        ({"trials": 4000, "params": {"units": {"int": [4, 4000]}}}, False),
        ({"trials": 4000, "params": {"lr": {"float": [0.1, 1]}}, "stack": 1}, False),
    ],
)
def test_xla_compiles_only_what_enough_training_repays(tmp_path, monkeypatch, keys, compiled):
    functions = spy(monkeypatch, "function")
    Worker(tmp_path, "nets.py:plain", DATA, **keys).train(1, trial=ADAM)
    assert any(options.get("jit_compile") for options in functions) == compiled

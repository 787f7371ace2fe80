"""Stacks of different networks, stacks that must narrow, and a study that changes its backend."""

import gc
import json
import os
import subprocess
import sys
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
from engine_support import BACKEND, HERE, Worker, assert_close, keras, only_tensorflow

from sweep.engine import heads, sorting
from sweep.engine.backends.chosen import backend
from sweep.engine.cache import NetworkCache
from sweep.engine.options import DEFAULTS
from sweep.engine.outline import outline_of
from sweep.engine.places import Places
from sweep.engine.plan import Device
from sweep.engine.program import Program
from sweep.errors import InputError, is_out_of_memory
from sweep.store.weights import read_arrays

DATA = "nets.py:load"
BASE = {"lr": 0.05, "batch_size": 35}
only_jax = pytest.mark.skipif(BACKEND != "jax", reason="needs JAX")


@pytest.fixture
def variants(monkeypatch):
    """The variant of each program that trains on the fast path."""
    made, training = set(), Program.training

    def noting(program, batches):
        made.update([program.variant] if program.variant.path == "fast" else [])
        return training(program, batches)

    monkeypatch.setattr(Program, "training", noting)
    return made


def assert_as_alone(worker, alone, trials, epochs, seeds):
    for name, params in trials.items():
        assert_close(worker.weights(name), alone.train(epochs, seed=seeds[name], **{name: params}))
        for metric in ("loss", "val_loss", "val_accuracy", "parameters"):
            assert worker.column(name, metric) == pytest.approx(alone.column(name, metric), 1e-4)
        saved = (read_arrays(each.checkpoints(name)[-1].path)[0] for each in (worker, alone))
        assert len({tuple((n, a.shape) for n, a in s.items() if "/dense" in n) for s in saved}) == 1


@only_jax
def test_widths_rates_optimizers_and_seeds_share_one_program(tmp_path, variants):
    network = "nets.py:of_plain_layers"
    worker = Worker(tmp_path / "mixed", network, DATA, stack=8)
    trials = {
        "narrow": BASE | {"units": 3, "rate": 0.4, "optimizer": "adagrad"},
        "wide": BASE | {"units": 7, "rate": 0.1, "optimizer": "adam", "lr": 0.01},
        "plain": BASE | {"units": 5, "optimizer": "sgd"},
    }
    seeds = {"narrow": 0, "wide": 1, "plain": 0}
    worker.train(1, seed=seeds, **trials)
    worker.train(3, seed=seeds, **trials)
    assert [variant.width for variant in variants] == [3]
    assert_as_alone(worker, Worker(tmp_path / "alone", network, DATA, stack=1), trials, 3, seeds)


@only_jax
@pytest.mark.parametrize(("kind", "first"), [("softmax", 3), ("channels", 3), ("shared", 4)])
def test_padding_is_right_in_a_layer_that_the_checked_network_fills(tmp_path, kind, first):
    shared = {"kind": kind, "optimizer": "momentum", "lr": 0.1, "batch_size": 399, "l2": 0.01}
    trials = {"full": shared, "padded": shared | {"first": first, "second": 7, "clip_norm": 0.1}}
    worker, alone = (Worker(tmp_path / str(n), "nets.py:awkward", stack=n) for n in (2, 1))
    worker.train(1, **trials)
    assert_as_alone(worker, alone, {"padded": trials["padded"]}, 1, {"padded": 0})


@only_jax
def test_widths_share_a_stack_where_the_precision_changes_between_layers(tmp_path, variants):
    worker = Worker(tmp_path, "nets.py:half_precision", DATA, stack=2)
    worker.train(1, narrow=BASE | {"units": 3}, wide=BASE | {"units": 7})
    assert [(variant.width, variant.room) for variant in variants] == [(2, (8, 3))]


def test_an_inner_model_whose_outputs_are_penalized_is_never_padded():
    inner = keras.Sequential([keras.layers.Dense(3, "sigmoid")])
    model = keras.Sequential([keras.Input((6,)), inner, keras.layers.Dense(2)])
    assert outline_of(model).is_elastic
    inner.activity_regularizer = keras.regularizers.L2()
    assert not outline_of(model).is_elastic


@only_jax
def test_convolutions_stack_across_seeds_and_dropout(tmp_path, variants):
    worker, small = Worker(tmp_path / "mixed", "cnn", stack=4), {"filters": 2, "units": 4}
    shared = small | {"optimizer": "sgd", "lr": 0.05, "batch_size": 399}
    trials = {"a": shared | {"dropout": 0.1}, "b": shared | {"dropout": 0.3}}
    worker.train(1, seed=(seeds := {"a": 0, "b": 1}), **trials)
    assert [variant.width for variant in variants] == [2]
    assert_as_alone(worker, Worker(tmp_path / "alone", "cnn", stack=1), trials, 1, seeds)


@only_jax
def test_one_failed_build_spares_the_rest_of_its_assignment(tmp_path):
    worker = Worker(tmp_path, "nets.py:plain", DATA, stack=4)
    worker.train(1, good=BASE, bad=BASE | {"units": -1}, other=BASE | {"end": "softmax"})
    statuses = {name: ended.status for name, ended in worker.ended.items()}
    assert statuses == {"good": "paused", "bad": "failed", "other": "paused"}


@pytest.fixture
def sorted_into(monkeypatch):
    """Sorts trials, each given as its family and its batch size, into stacks of at most two."""
    monkeypatch.setattr(backend, "MIXES_STACKS", True)
    monkeypatch.setattr(sorting, "_WAITING_PARAMETERS", 35)

    def stacked(family, batch_size):
        family.is_elastic, family.widths_that_fit = False, {}
        cached = Mock(family=family, network=Mock(parameters=10))
        return Mock(cached=cached, settings=DEFAULTS | {"batch_size": batch_size})

    return lambda trials: sorting.Sorter(2).stacks(stacked(*trial) for trial in trials)


def test_networks_that_wait_still_count_once_another_stack_has_left(sorted_into):
    family, sizes = Mock(), iter([1, 2, 3, 3, 4, 5, 6])
    stacks = sorted_into((family, size) for size in sizes)
    assert [next(stacks)[0].settings["batch_size"] for _ in range(2)] == [3, 1]
    assert list(sizes) == [6]  # the fourth network to wait passed the bound


def test_a_large_network_narrows_the_stack_of_the_small_ones_that_wait(sorted_into, monkeypatch):
    widths = iter([8, 8, 8, 8, 2])
    monkeypatch.setattr(sorting.Sorter, "width", lambda *_: next(widths))
    monkeypatch.setattr(sorting, "_WAITING_PARAMETERS", 100)
    assert list(map(len, sorted_into([(Mock(), 1)] * 5))) == [2, 2, 1]


def test_a_stack_that_has_trained_is_freed_before_the_assignment_ends(sorted_into):
    stacks = sorted_into((family, 1) for family in (Mock() for _ in range(3)) for _ in range(2))
    first = weakref.ref(next(stacks)[0].cached.family)
    next(stacks)
    gc.collect()
    assert first() is None


@only_jax
def test_data_that_stays_on_the_host_trains_to_the_same_weights(tmp_path, monkeypatch):
    params = BASE | {"filters": 2, "units": 4, "batch_size": 500}
    for model, own in (("logreg", BASE), ("cnn", params)):  # a traced loop, and a stepwise one
        expected = Worker(tmp_path / "device" / model, model).train(1, trial=own)
        with monkeypatch.context() as patch:
            patch.setattr(backend, "to_device", lambda arrays: arrays)
            assert_close(Worker(tmp_path / model, model).train(1, trial=own), expected)


@only_jax
def test_no_more_networks_are_built_once_the_run_is_ending(tmp_path, monkeypatch):
    worker, built, build = Worker(tmp_path, "nets.py:plain", DATA, stack=8), [], NetworkCache.get
    monkeypatch.setattr(NetworkCache, "get", lambda *given: built.append(given) or build(*given))
    worker.train(1, halt_at=2, **{f"trial{n}": BASE | {"units": n + 1} for n in range(4)})
    assert len(built) == 1
    assert [ended.status for ended in worker.ended.values()] == ["interrupted"] * 4


@only_jax
def test_a_near_tie_that_a_gpu_rounds_the_other_way_does_not_end_stacking(tmp_path, monkeypatch):
    def one_flipped(*arguments, classes=heads._classes):
        losses, right = classes(*arguments)
        return losses, right.at[0].set(1 - right[0])

    monkeypatch.setattr(heads, "_classes", one_flipped)
    monkeypatch.setattr(backend, "find_device", lambda: Device("GPU"))
    worker = Worker(tmp_path, "nets.py:plain", DATA, stack=2, may_be_slow=True)
    worker.train(1, first=BASE, second=BASE | {"lr": 0.01})
    assert "trains alone" not in worker.log("first")


def test_out_of_memory_narrows_a_stack_and_fails_no_trial(tmp_path, monkeypatch):
    validate = Places.validate

    def short_of_memory(places, state, batches):
        if len(places) > 2 and worker.checkpoints("trial0"):  # so an epoch has passed
            raise MemoryError
        return validate(places, state, batches)

    monkeypatch.setattr(Places, "validate", short_of_memory)
    worker = Worker(tmp_path / "stack", "nets.py:plain", DATA, stack=4)
    trials = {f"trial{n}": BASE | {"lr": 0.01 * (n + 1)} for n in range(4)}
    worker.train(3, **trials)
    assert "memory ran out, so stacks are now 2 trials wide" in worker.log("trial0")
    alone = Worker(tmp_path / "alone", "nets.py:plain", DATA, stack=1)
    assert_as_alone(worker, alone, trials, 3, dict.fromkeys(trials, 0))


def test_the_backends_own_error_for_memory_is_known():
    with pytest.raises(Exception) as raised:
        np.asarray(keras.ops.ones((2**20, 2**20, 2**5)))
    assert is_out_of_memory(raised.value)
    assert not is_out_of_memory(ValueError())


@only_jax
def test_what_jax_cannot_train_on_is_refused_by_name():
    with pytest.raises(InputError, match=r"cannot train on text\. .*`backend: tensorflow`"):
        backend.to_device((np.array(["a"]), np.zeros(1)))


ON_JAX = """
import json, sys
sys.modules["tensorflow"] = None
from engine_support import Worker
folder, params = sys.argv[1], json.loads(sys.argv[2])
worker = Worker(folder, "nets.py:drawn", "nets.py:load")
worker.history["moved"], worker._attempts["moved"] = [{}], 1
worker.train(3, moved=params)
worker.train(3, fresh=params)
"""


@only_tensorflow
def test_a_trial_is_the_same_on_jax_from_its_start_or_from_a_checkpoint(tmp_path):
    worker = Worker(tmp_path, "nets.py:drawn", DATA)
    worker.train(1, moved=BASE)
    command = [sys.executable, "-c", ON_JAX, tmp_path, json.dumps(BASE)]
    subprocess.run(command, cwd=HERE, env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
    expected = worker.train(3, stayed=BASE)
    for name in ("moved", "fresh"):
        assert_close(worker.weights(name), expected)
    worker.history["fresh"], worker._attempts["fresh"] = [{}] * 3, 1
    assert_close(worker.train(4, fresh=BASE), worker.train(4, stayed=BASE))  # and back again

"""A network that a fast path would get wrong still trains as it does in Keras."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from engine_support import (
    BACKEND,
    Worker,
    assert_close,
    assert_same,
    fit_like_engine,
    keras,
    only_tensorflow,
)

from sweep.engine import cache
from sweep.engine.evaluation import Evaluation
from sweep.engine.network import Network
from sweep.engine.outline import Outline
from sweep.engine.verification import Check
from sweep.errors import InputError

DATA = "odd_nets.py:load"
SGD = {"optimizer": "sgd", "lr": 0.3, "batch_size": 16}


def assert_like_keras(worker, name, params, epochs=2):
    model, history = fit_like_engine(worker, params, epochs)
    weights = worker.weights(name)
    assert_close(weights, dict(zip(weights, model.get_weights(), strict=True)))
    for metric, values in history.items():
        assert worker.column(name, metric) == pytest.approx(values, rel=1e-4), metric


@pytest.mark.parametrize(
    "case",
    [
        *("sum_penalty", "centred"),
        # On JAX, Keras's `fit` drops these layers' updates, and has another kind of test_step.
        *(
            pytest.param(case, marks=only_tensorflow)
            for case in ("spectral", "test_step", "stateful")
        ),
    ],
)
def test_it_agrees_with_keras_across_a_resume(tmp_path, case):
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA)
    params = SGD | {"case": case}
    worker.train(1, trial=params)
    worker.train(2, trial=params)
    assert_like_keras(worker, "trial", params)


def test_a_stack_that_differs_trains_one_trial_at_a_time(tmp_path):
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA, may_be_slow=True)
    trials = {name: SGD | {"case": "peak", "lr": lr} for name, lr in (("a", 0.3), ("b", 0.01))}
    worker.train(2, **trials)
    for name, params in trials.items():
        assert "trains alone, since in a stack the fast path and Keras differ" in worker.log(name)
        assert_like_keras(worker, name, params)


def test_a_penalty_set_late_is_not_taken_from_another_network(tmp_path):
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA)
    for name, late_l2 in (("none", None), ("small", 1e-3), ("large", 0.5)):
        worker.train(2, **{name: (params := SGD | {"case": "plain", "late_l2": late_l2})})
    assert_like_keras(worker, "large", params)


@only_tensorflow
def test_a_trace_that_is_shared_by_mistake_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "outline_of", lambda _: Outline("the same", True))
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA, may_be_slow=True)
    worker.train(1, first=SGD | {"case": "plain"})
    worker.train(2, second=(params := SGD | {"case": "plain", "late_l2": 1e-3}))
    assert not worker.log("first")
    assert "the fast path and Keras differ in" in worker.log("second")
    assert_like_keras(worker, "second", params)


def test_a_network_that_cannot_be_traced_trains_eagerly(tmp_path):
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA, may_be_slow=True)
    weights = worker.train(1, trial=SGD | {"case": "in_python"})
    assert "trains eagerly, which is slow, since it cannot be traced" in worker.log("trial")
    same = worker.train(1, same=SGD | {"case": "plain"})
    assert_close(weights, same)


def test_what_a_trace_showed_holds_for_each_network_of_the_outline(tmp_path):
    """Keras hashes with TensorFlow, which JAX cannot trace."""
    keys = {"may_be_slow": BACKEND == "jax", "params": {"case": "hashed"}}
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA, **keys)  # which builds it with seed 0
    worker.train(1, seed=1, trial=SGD | {"case": "hashed"})
    assert ("trains eagerly" in worker.log("trial")) == (BACKEND == "jax")


@pytest.mark.parametrize(("case", "path"), [("centred", "fast"), ("in_python", "eager")])
def test_a_checkpoint_is_scored_on_the_path_that_trained_it(tmp_path, case, path):
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA, may_be_slow=True)
    worker.train(1, trial=(params := SGD | {"case": case, "l2": 0.01}))
    recipe = SimpleNamespace(data=worker.data, builder=worker.builder, params=params)
    network = Network(worker.builder.build(worker.data, {"case": case}, 0), worker.data)
    evaluation = Evaluation(recipe, network, "validation")
    assert evaluation.verdict.path == path
    expected = {name: worker.column("trial", f"val_{name}")[0] for name in ("loss", "accuracy")}
    assert evaluation.metrics(worker.checkpoints("trial")[-1].path) == pytest.approx(expected, 1e-5)


def test_no_check_is_repeated(tmp_path, monkeypatch):
    judged, judge = [], Check.judge
    monkeypatch.setattr(Check, "judge", lambda *a: judged.append(1) or judge(*a))
    worker = Worker(tmp_path, "odd_nets.py:odd", DATA)
    for seed, lr in ((0, 0.1), (0, 0.2), (1, 0.1)):
        worker.train(1, seed=seed, **{f"trial{seed}{lr}": SGD | {"case": "plain", "lr": lr}})
    assert len(judged) == 1


@pytest.mark.parametrize(
    "source",
    ["keras", "outside", pytest.param("tensorflow", marks=only_tensorflow), "numpy", "generator"],
)
def test_noise_is_fresh_at_each_step_and_after_a_resume(tmp_path, source):
    worker = Worker(
        tmp_path,
        "odd_nets.py:noisy",
        DATA,
        may_be_slow=(source, BACKEND) != ("keras", "tensorflow"),
    )
    params = {"source": source, "lr": 0.0, "batch_size": 64}
    worker.train(2, trial=params)
    worker.train(4, trial=params)
    losses = worker.column("trial", "loss")
    assert np.diff(np.sort(losses)).min() > 1e-5
    worker.train(4, unbroken=params)
    exact = 4 if source in ("keras", "outside") else 2  # a checkpoint holds those two's state
    assert worker.column("unbroken", "loss")[:exact] == losses[:exact]


@pytest.mark.parametrize(
    ("data", "params", "cause"),
    [
        ({"count": 70}, {}, "train has 70 examples, but stateful layers need whole batches of 16"),
        ({}, {"batch_size": 8}, "this is 8, but the stateful layers are built for 16"),
    ],
)
def test_batches_that_a_stateful_layer_cannot_take_are_refused(tmp_path, data, params, cause):
    params = {"case": "stateful", **params}
    with pytest.raises(InputError, match=cause):
        Worker(tmp_path, "odd_nets.py:odd", {"name": DATA, **data}, params=params)


@only_tensorflow
def test_masked_figures_are_those_of_evaluate(tmp_path):
    worker = Worker(tmp_path, "odd_nets.py:tagger", "odd_nets.py:tagged")
    worker.train(2, trial=SGD, other=SGD | {"lr": 0.1})
    assert_like_keras(worker, "trial", SGD)


@only_tensorflow
def test_the_padding_of_uneven_examples_is_no_label(tmp_path):
    worker = Worker(tmp_path, "odd_nets.py:tagger", "odd_nets.py:uneven")
    masked, unmasked = (worker.train(2, **{str(m): SGD | {"masks": m}}) for m in (True, False))
    assert_same(masked, unmasked)
    assert worker.column("False", "val_accuracy") == worker.column("True", "val_accuracy")
    np.testing.assert_array_equal(  # the row for padding got no gradient
        unmasked["embedding/embeddings"][0],
        keras.ops.convert_to_numpy(worker.builder.build(worker.data, {}, 0).weights[0])[0],
    )


@only_tensorflow
def test_an_older_engines_study_goes_on_only_if_its_scores_hold(project):
    keys = {"model": "logreg", "data": "digits", "minimize": "val_loss", "trials": 1, "workers": 1}
    project.sweep(**keys, epochs=1).run()
    header, *lines = (journal := project.study / "journal.jsonl").read_text().splitlines()

    def as_older(val_loss_factor):
        events = list(map(json.loads, lines))
        for event in events:
            event.pop("engine", None)
            if event["event"] == "epoch":
                event["metrics"]["val_loss"] *= val_loss_factor
        journal.write_text("".join(f"{line}\n" for line in (header, *map(json.dumps, events))))

    as_older(1.01)
    assert "sweep's engine (trial 0's val_loss was" in project.run(expect=2)
    as_older(1)
    assert "Nothing is left to train" in project.run()
    assert project.events("run")[-1]["revision"] == 0

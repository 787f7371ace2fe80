"""What the engine makes of outputs that only their loss, or their way of training, explains."""

import numpy as np
import pytest
from engine_support import Worker, assert_close
from sklearn.metrics import recall_score, roc_auc_score

from sweep.errors import InputError


def worker_for(folder, labels, network="linear", goal="val_loss", **params):
    data = {"name": "stated_nets.py:load", "labels": labels}
    keys = {"minimize" if goal == "val_loss" else "maximize": goal}
    return Worker(folder, f"stated_nets.py:{network}", data, params=params, **keys)


def trained(worker):
    """The last metrics, the weights, and the validation part."""
    weights = worker.train(4, trial={"optimizer": "sgd", "lr": 0.5, **worker.setup.spec.params})
    return worker.history["trial"][-1], list(weights.values()), *worker.data.validation


@pytest.mark.parametrize(
    ("labels", "units", "loss"),
    [("binary", 1, "hinge"), ("binary", 1, 0.4), ("one_hot", 2, 0.1), ("soft", 2, 0.0)],
)
def test_a_loss_shows_that_it_takes_logits(tmp_path, labels, units, loss):
    worker = worker_for(tmp_path, labels, goal="val_auc", units=units, loss=loss)
    found, (kernel, bias), x, y = trained(worker)
    logits = x @ kernel + bias
    margins, yes = (logits[:, 0], y) if units == 1 else (logits[:, 1] - logits[:, 0], y.argmax(1))
    assert found["val_accuracy"] == np.mean((margins > 0) == yes)
    assert found["val_auc"] == pytest.approx(roc_auc_score(yes, margins))


@pytest.mark.parametrize(("labels", "loss"), [("binary", "contrastive"), ("shares", 0.0)])
def test_an_output_that_is_no_estimate_of_y_is_not_scored_as_one(tmp_path, labels, loss):
    found = trained(worker_for(tmp_path, labels, loss=loss))[0]
    assert [name for name in found if name.startswith("val_")] == ["val_loss"]


def test_such_an_output_leaves_the_others_their_forms(tmp_path):
    worker = worker_for(tmp_path, "both", "with_code")
    found, weights, x, y = trained(worker)
    kernel, bias = (weight for weight in weights if weight.shape[-1] == 1)
    recall = next(value for name, value in found.items() if "val_" in name and "recall" in name)
    assert recall == pytest.approx(recall_score(y["yes"], x @ kernel + bias > 0))


def test_weights_for_no_loss_are_refused(tmp_path):
    with pytest.raises(InputError, match="loss_weights but no loss"):
        worker_for(tmp_path, "both", "with_code", has_losses=False)


def test_a_network_may_give_logits_only_while_it_trains(tmp_path):
    workers = (
        worker_for(tmp_path / "modes", "binary", "two_modes"),
        worker_for(tmp_path / "logits", "binary", units=2),
    )
    (found, weights, *_), (expected, plain, *_) = map(trained, workers)
    assert_close(dict(enumerate(weights)), dict(enumerate(plain)))
    for name in ("loss", "accuracy", "val_loss"):
        assert found[name] == pytest.approx(expected[name], rel=1e-5)


@pytest.mark.parametrize("units", [1, 2])
def test_a_yes_or_no_for_each_step_is_scored_over_all_steps(tmp_path, units):
    worker = worker_for(tmp_path, "steps", "stepwise", "val_auc", units=units)
    found, (kernel, bias), x, y, weights = trained(worker)
    logits = x.reshape(-1, 1) @ kernel + bias
    margins = logits[:, 0] if units == 1 else logits[:, 1] - logits[:, 0]
    y, weights = y.ravel(), weights.ravel()
    assert found["val_accuracy"] == pytest.approx(np.average((margins > 0) == y, weights=weights))
    assert found["val_auc"] == pytest.approx(roc_auc_score(y, margins, sample_weight=weights))

"""Logits or probabilities, soft labels, weights, AUC and F1, against scikit-learn."""

import numpy as np
import pytest
from engine_support import Worker, assert_close, keras
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from sweep.errors import InputError

SGD = {"optimizer": "sgd", "lr": 0.5, "batch_size": 24}


def trained(folder, labels, params, network="ending", weights=False, **keys):
    """The last epoch's metrics, the outputs for the validation part, and that part's y, weights."""
    data = {"name": "odd_nets.py:load", "labels": labels, "weights": weights}
    worker = Worker(folder, f"odd_nets.py:{network}", data, params=params, **keys)
    found = worker.train(3, trial=SGD | params)
    model = worker.builder.build(worker.data, worker.builder.arguments(params), 0)
    model.set_weights(list(found.values()))
    x, *rest = worker.data.validation
    return worker.history["trial"][-1], np.squeeze(model(x)), *rest


@pytest.mark.parametrize("end", ["logits", "small_logits", "sigmoid", "hard_sigmoid", "by_hand"])
def test_a_binary_head_is_read_for_what_it_is(tmp_path, end):
    found, outputs, y = trained(tmp_path, "binary", {"end": end}, maximize="val_f1")
    p = expit(outputs) if "logits" in end else outputs
    assert found["val_accuracy"] == pytest.approx(metrics.accuracy_score(y, p > 0.5))
    assert found["val_f1"] == pytest.approx(metrics.f1_score(y, p > 0.5))
    assert found["val_loss"] == pytest.approx(metrics.log_loss(y, p), rel=1e-4)


def test_a_head_that_is_neither_is_refused_until_compile_settles_it(tmp_path):
    with pytest.raises(InputError, match=r"neither logits.*compile\(loss=.*from_logits=True"):
        trained(tmp_path, "binary", {"end": "relu"})
    for loss, threshold in (("from_logits", 0), ("mse", 0.5)):
        found, outputs, y = trained(tmp_path / loss, "binary", {"end": "relu", "loss": loss})
        assert found["val_accuracy"] == pytest.approx(np.mean((outputs > threshold) == y))


def test_a_softmax_cannot_give_several_labels(tmp_path):
    with pytest.raises(InputError, match="is a softmax, but an example of y may have any number"):
        trained(tmp_path, "flags", {"end": "softmax", "units": 3})


@pytest.mark.parametrize("loss", [None, "from_logits"])
def test_stated_metrics_get_the_form_that_they_need(tmp_path, loss):
    params = {"loss": loss, "metrics": {"value": ["auc", "recall", "above_zero", "accuracy"]}}
    data = {"name": "odd_nets.py:load", "labels": "binary"}
    worker = Worker(tmp_path, "odd_nets.py:ending", data, params=params, maximize="val_auc")
    kernel, bias = worker.train(3, trial=SGD | worker.setup.spec.space.fixed).values()
    found, (x, y) = worker.history["trial"][-1], worker.data.validation
    logits = (x @ kernel + bias)[:, 0]
    assert found["val_auc"] == pytest.approx(metrics.roc_auc_score(y, logits))
    assert found["val_recall"] == pytest.approx(metrics.recall_score(y, logits > 0))
    assert found["val_accuracy"] == found["val_above_zero"] == np.mean((logits > 0) == y)


@pytest.mark.parametrize(
    ("labels", "network", "params"),
    [("one_hot", "smoothed", {}), ("soft", "ending", {"end": "softmax", "units": 3})],
)
def test_soft_labels_stay_cross_entropy(tmp_path, labels, network, params):
    found, p, y = trained(tmp_path, labels, params, network)
    soft = y if labels == "soft" else y * 0.7 + 0.1
    assert found["val_loss"] == pytest.approx(-np.mean(np.sum(soft * np.log(p), 1)), rel=1e-5)


def test_shares_that_no_softmax_predicts_are_questioned(tmp_path):
    with pytest.raises(InputError, match=r'soft labels or amounts. Make load\(\) return "task"'):
        trained(tmp_path, "soft", {"units": 3})


@pytest.mark.parametrize("name", ["auc", "f1"])
@pytest.mark.parametrize("labels", ["classes", "flags", "named"])
def test_scores_equal_scikit_learns_with_weights(tmp_path, labels, name):
    params = {"units": 2 if labels == "named" else 3}
    found, logits, y, w = trained(tmp_path, labels, params, weights=True, maximize=f"val_{name}")
    if labels == "flags":
        p, chosen, options = logits, logits > 0, {"average": "macro"}
    else:
        p, chosen, options = (
            softmax(logits.astype(float), 1),
            logits.argmax(1),
            {"average": "macro"},
        )
        assert found["val_accuracy"] == pytest.approx(np.average(chosen == y, weights=w))
    if labels == "named":
        p, options = p[:, 1], {"pos_label": 0}  # "fraud" sorts first, and is the rarer
    auc = metrics.roc_auc_score(y, p, sample_weight=w, multi_class="ovr")
    f1 = metrics.f1_score(y, chosen, sample_weight=w, **options)
    assert found[f"val_{name}"] == pytest.approx({"auc": auc, "f1": f1}[name])


@pytest.mark.parametrize("class_weight", ["balanced", {"fraud": 4, "ok": 0.5}], ids=str)
def test_class_weights_train_as_in_keras(tmp_path, class_weight):
    data = {"name": "odd_nets.py:load", "labels": "named", "weights": True}
    worker = Worker(tmp_path, "odd_nets.py:ending", data)
    params = SGD | {"batch_size": 64, "class_weight": class_weight}
    weights = worker.train(2, trial=params, other=params | {"lr": 0.1})
    x, y, own = worker.data.train
    by_number = class_weight if class_weight == "balanced" else {0: 4, 1: 0.5}
    model = worker.builder.build(worker.data, {}, 0)
    model.compile(keras.optimizers.SGD(0.5), keras.losses.BinaryCrossentropy(from_logits=True))
    history = model.fit(
        *(x, y, 64, 2, 0),
        sample_weight=own * compute_sample_weight(by_number, y),
        validation_data=worker.data.validation,
    ).history
    assert_close(weights, dict(zip(weights, model.get_weights(), strict=True)))
    for metric, values in history.items():
        assert worker.column("trial", metric) == pytest.approx(values, rel=1e-5)


def test_a_weight_for_no_class_is_refused(tmp_path):
    data = {"name": "odd_nets.py:load", "labels": "named"}
    with pytest.raises(InputError, match=r"there is no class fruad\. Did you mean fraud"):
        Worker(tmp_path, "logreg", data, params={"class_weight": {"value": {"fruad": 2}}})

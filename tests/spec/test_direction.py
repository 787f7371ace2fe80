"""An objective whose name suggests the other direction is questioned."""

import pytest

from sweep import InputError
from sweep.spec.direction import check_directions
from sweep.spec.schema import Spec

SCORES = [
    "neg_mean_squared_error",
    "test_neg_log_loss",
    "val_accuracy",
    "val/acc",
    "eval_top1_acc",
    "roc_auc",
    "valid-auc",
    "f1_macro",
    "valAccuracy",
    "log_likelihood",
    "mAP50",
    "eval_top1",
    "val_BinaryAUROC",
    "val_MulticlassF1Score",
    "per_class_accuracy",
]
LOSSES = [
    "loss",
    "val/loss",
    "neg_log_likelihood",
    "negative_log_likelihood",
    "dice_loss",
    "val_abs_error",
    "valid-mlogloss",
    "rmse",
    "valid_0-l2",
    "valid_0-l1",
    "top1_error",
    "loss_per_token",
    "neg_reward",
    "categorical_crossentropy",
]
UNKNOWN = [
    "score",
    "value",
    "accuracy_drop",
    "time_to_accuracy",
    "loss_reduction",
    "d2_log_loss_score",
    "glossy",
    "l2_norm",
    "flops_per_accuracy",
]


def is_questioned(**keys):
    try:
        check_directions(Spec(function="f.py:train", trials=1, **keys))
    except InputError:
        return True
    return False


@pytest.mark.parametrize("name", SCORES + LOSSES + UNKNOWN)
def test_only_the_wrong_direction_is_questioned(name):
    assert is_questioned(minimize=name) == (name in SCORES)
    assert is_questioned(maximize=name) == (name in LOSSES)


def test_it_is_asked_of_a_new_study_and_of_an_edit(project):
    project.write("f.py", "def train(trial): return {'loss': 1, 'accuracy': 1}")
    project.sweep(function="f.py:train", minimize="accuracy", trials=1)
    assert "Write `maximize: accuracy`, or add `trust_direction: true`" in project.run(expect=2)
    assert not project.study.exists()
    project.sweep(trust_direction=True).run()
    project.sweep(trust_direction=None).run()
    assert "`minimize: loss`" in project.sweep(minimize=None, maximize="loss").run(expect=2)

import pytest
from wandb_support import translate

from sweep.errors import InputError


def test_the_goal_defaults_to_minimize_and_the_metric_must_be_printed(tmp_path):
    translation = translate(tmp_path, metric={"name": "val/top 1"})
    assert translation.spec.minimize == ["val/top 1"]
    for words in ("wandb.log", "`epoch=1 val/top 1=0.25`", "default is to minimize"):
        assert words in translation.said("minimize")


def test_a_target_stops_the_run_and_other_keys_are_named(tmp_path):
    metric = {"name": "acc", "goal": "maximize", "target": 0.9, "impute": "best"}
    translation = translate(tmp_path, metric=metric, project="birds", entity=None)
    assert (translation.spec.maximize, translation.spec.stop.target) == (["acc"], 0.9)
    assert "impute (best)" in translation.said("maximize")
    assert "Not carried over: project (birds)." in translation.said()


def test_a_missing_metric_gets_a_stand_in(tmp_path):
    translation = translate(tmp_path, metric=None)
    assert translation.spec.minimize == ["loss"]
    assert "names no metric" in translation.said("minimize")


def test_several_metrics_are_several_objectives(tmp_path):
    metrics = [{"name": "acc", "goal": "maximize"}, {"name": "size"}, {"name": "time"}]
    spec = translate(tmp_path, metric=None, metrics=metrics, method="custom").spec
    assert (spec.maximize, spec.minimize) == (["acc"], ["size", "time"])


@pytest.mark.parametrize(
    ("method", "run_cap", "sampler", "trials"),
    [
        ("grid", None, "grid", None),
        ("grid", 7, "grid", 7),
        ("random", 7, "random", 7),
        ("bayes", None, "auto", 50),
        (None, None, "auto", 50),
    ],
)
def test_method_and_run_cap(tmp_path, method, run_cap, sampler, trials):
    translation = translate(tmp_path, method=method, run_cap=run_cap)
    assert (translation.spec.sampler_name, translation.spec.trials) == (sampler, trials)
    assert ("no run_cap" in translation.text) == (trials == 50)
    assert ("only 2 configurations" in translation.text) == (method != "grid")
    assert ("Not exact" in translation.said("sampler")) == (sampler == "auto")


@pytest.mark.parametrize(
    ("options", "parameters", "first", "factor", "epochs"),
    [
        ({"max_iter": 27, "s": 2}, {}, 3, 3, 27),
        ({"max_iter": 27, "s": 9, "min_iter": 5}, {}, 1, 3, 27),
        ({"max_iter": 20, "min_iter": 5, "eta": 2}, {}, 5, 2, 20),
        ({"max_iter": 27, "s": 1}, {"trainer.max-epochs": {"values": [50, 90]}}, 9, 3, 90),
        ({"min_iter": 3, "eta": 1.5}, {"epochs": {"min": 5, "max": 30}}, 3, 2, 30),
        ({"min_iter": 3}, {"warmup_epochs": {"value": 5}}, 3, 3, 1000),
    ],
)
def test_hyperband_becomes_asha(tmp_path, options, parameters, first, factor, epochs):
    translation = translate(
        tmp_path, early_terminate={"type": "hyperband", **options}, parameters=parameters
    )
    assert translation.spec.scheduler == {
        "asha": {"min_resource": first, "reduction_factor": factor}
    }
    assert translation.spec.epochs == epochs
    assert "Not exact" in translation.said("scheduler")
    assert "a trial ends after" in translation.said("epochs")


def test_a_band_after_the_last_epoch_needs_no_scheduler(tmp_path):
    translation = translate(
        tmp_path,
        early_terminate={"type": "hyperband", "min_iter": 500},
        parameters={"epochs": {"value": 10}},
    )
    assert translation.spec.scheduler is translation.spec.epochs is None
    assert "Not carried over: early_terminate" in translation.said()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("method: bayesian", "Did you mean bayes?"),
        ("metric: loss", "expected a mapping"),
        ("metric: {goal: maximize}", "name the metric"),
        ("metric: {name: acc, goal: maximise}", "Did you mean maximize?"),
        ("metrics: [{name: a}, {name: b}]", "either one `metric`"),
        ("run_cap: 0", "whole number from 1"),
        ("early_terminate: {type: envelope}", "hyperband"),
        ("early_terminate: {type: hyperband}", "needs min_iter"),
        ("early_terminate: {type: hyperband, min_iter: 1, eta: 1}", "above 1"),
        ("early_terminate: {type: hyperband, max_iter: 2, s: 1}", "no run is ever judged"),
        ("command: python train.py", "expected a list"),
        ("command: ['${program}', '${arg}']", "Did you mean args?"),
        ("parameters: [lr]", "expected a mapping"),
    ],
)
def test_a_bad_key_is_refused_at_its_line(tmp_path, text, words):
    with pytest.raises(InputError, match=f"w.yaml:1: {text.split(':')[0]}.*{words}"):
        translate(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a W&B sweep"),
        ("params: {x: 1}", "a sweep file already"),
        ("sweep: {parameters: {}}", "lies under `sweep`"),
    ],
)
def test_another_kind_of_file_is_recognised(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        translate(tmp_path, text, parameters=None)

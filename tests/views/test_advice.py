"""Each piece of advice appears on a study built to cause it, and not on one that is not."""

import math
import random

import pytest
from made_studies import make_study
from ruamel.yaml import YAML

from sweep.spec.params import parse_space
from sweep.views.advice import advise

LR = {"float": [1e-4, 1], "log": True}
UNIT = {"float": [0, 1]}


@pytest.fixture
def advice(tmp_path_factory):
    def edits(loss, **keys):
        study = make_study(tmp_path_factory.mktemp("study"), loss, **keys)
        return [(item.kind, item.edit) for item in advise(study.state)]

    return edits


def bowl(centre):
    return lambda params, *_: (math.log10(params["lr"]) - centre) ** 2


@pytest.mark.parametrize(
    ("centre", "edit"),
    [
        (1, "lr: {float: [0.0001, 10], log: true}"),
        (-5, "lr: {float: [1e-05, 1], log: true}"),
        (-2, None),
        (-0.3, None),  # near the edge, but the trials beyond it are worse
    ],
)
def test_edge_of_a_range(advice, centre, edit):
    found = advice(bowl(centre), trials=300 if centre == -0.3 else 40, params={"lr": LR, "z": UNIT})
    assert found == ([("edge", edit)] if edit else [])


@pytest.mark.parametrize(
    ("name", "written", "sign", "edit"),
    [
        ("units", [16, 32, 64], -1, "units: [16, 32, 64, 128]"),
        ("beta2", [0.9, 0.99, 0.999], -1, "beta2: [0.9, 0.99, 0.999, 0.9995]"),
        ("x", [2, 3, 4], 1, "x: [1, 2, 3, 4]"),
        ("x", {"int": [32, 128], "step": 32}, -1, "x: {int: [32, 224], step: 32}"),
        ("x", {"float": [0.3, 0.5], "step": 0.1}, 1, "x: {float: [0.1, 0.5], step: 0.1}"),
        ("momentum", [0.5, 0.7, 0.9], -1, "momentum: [0.5, 0.7, 0.9, 0.95]"),
        ("dropout", [0, 0.1, 0.2], 1, None),
        ("layers", {"int": [1, 4]}, 1, None),
        ("x", [1, 2], -1, None),
    ],
)
def test_edge_of_a_grid_and_its_edit_keeps_every_value(advice, name, written, sign, edit):
    found = advice(lambda params, *_: sign * params[name], params={name: written, "y": ["a", "b"]})
    assert found == ([("edge", edit)] if edit else [])
    if edit:
        before = parse_space({name: written}).parameters[name].domain
        after = parse_space(YAML(typ="safe").load(edit)).parameters[name].domain
        assert set(before.values()) < set(after.values())


def test_a_condition_survives_the_edit(advice):
    params = {"opt": ["a", "b"], "x": {"choice": [1, 2, 3], "when": {"opt": "a"}}}
    found = advice(lambda params, *_: -params.get("x", 0), params=params)
    assert found == [("edge", "x: {choice: [1, 2, 3, 4], when: {opt: a}}")]


@pytest.mark.parametrize("keys", [{"trials": 30}, {"params": {"x": [1, 2, 3], "y": [1, 2, 3]}}])
def test_equal_scores_give_no_advice(advice, keys):
    assert advice(lambda *_: 1.0, **{"params": {"x": UNIT}, "epochs": 5, **keys}) == []


def test_noise_rarely_gives_advice(advice):
    rng = random.Random(0)

    def noise(*_):
        return math.nan if rng.random() < 0.03 else rng.random()

    params = {"x": UNIT, "lr": LR, "n": [1, 2, 3], "kind": ["a", "b"]}
    found = [advice(noise, trials=40, epochs=6, params=params, draws=n) for n in range(40)]
    assert sum(map(bool, found)) <= 4


@pytest.mark.parametrize(
    ("curve", "is_advised"),
    [
        (lambda epoch: 1 / epoch, True),
        (lambda epoch: 0.3**epoch, False),
        (lambda epoch: abs(epoch - 5), False),
    ],
)
def test_still_improving(advice, curve, is_advised):
    found = advice(lambda _, epoch, __: curve(epoch), epochs=10, params={"k": list("abcdef")})
    assert found == [("epochs", "epochs: 20")] * is_advised


def test_more_epochs_promises_no_checkpoints_that_were_never_saved(tmp_path):
    study = make_study(tmp_path, lambda _, epoch, __: 1 / epoch, epochs=10, params={"k": [1, 2]})
    [more_epochs] = [item for item in advise(study.state) if item.kind == "epochs"]
    assert "trials start again" in more_epochs.action


def test_a_range_that_diverges_is_cut_short_of_it(tmp_path):
    def loss(params, *_):
        return math.nan if params["lr"] > 0.1 else -params["lr"]

    study = make_study(tmp_path, loss, trials=60, params={"z": UNIT, "lr": LR})
    (item,) = advise(study.state)  # and not also the opposite advice, to widen it
    domain = parse_space(YAML(typ="safe").load(item.edit)).parameters["lr"].domain
    assert item.kind == "divergence"
    for trial in study:
        assert (trial.params["lr"] <= domain.high) == (trial.status == "complete")


def test_a_choice_that_diverges_is_dropped(advice):
    def loss(params, *_):
        return math.nan if params["opt"] == "sgd" else 1

    found = advice(loss, params={"opt": ["adam", "sgd", "lion"], "y": list("abcd")})
    assert found == [("divergence", "opt: [adam, lion]")]


@pytest.mark.parametrize(("gap", "is_advised"), [(0.01, True), (5, False)])
def test_leaders_closer_than_their_seeds(advice, gap, is_advised):
    def loss(params, _, seed):
        return seed + gap * (params["k"] == "b")

    found = advice(loss, repeats=3, params={"k": ["a", "b"]})
    assert found == [("seeds", "repeats: 6")] * is_advised


@pytest.mark.parametrize(
    ("written", "sign", "edit"),
    [
        ({"float": [0, 0.1]}, 1, None),
        ({"float": [-0.1, 0]}, -1, None),
        ({"float": [-1, -0.1]}, -1, "wd: {float: [-1, -0.01]}"),
        ([-5, -3, -1], -1, None),
        ([0, 1, 2], 1, None),
        ({"float": [-1, 1]}, 1, "wd: {float: [-3, 1]}"),
    ],
)
def test_no_advice_crosses_zero(advice, written, sign, edit):
    keys = {"trials": 60} if isinstance(written, dict) else {}
    found = advice(lambda params, *_: sign * params["wd"], params={"wd": written}, **keys)
    assert found == [("edge", edit)] * bool(edit)


@pytest.mark.parametrize(
    ("constraint", "edit"),
    [
        ("x <= 8", None),
        ("x <= 11", "x: {int: [1, 11]}"),
        ("x < 9 or x % 2 == 0", "x: {int: [1, 14]}"),
    ],
)
def test_no_advice_goes_where_constraints_forbid(advice, constraint, edit):
    found = advice(lambda p, *_: -p["x"], params={"x": {"int": [1, 8]}}, constraints=constraint)
    assert found == [("edge", edit)] * bool(edit)


def test_advice_edits_the_alternative_that_the_best_trial_has(advice):
    x = [{"choice": [1, 2, 3], "when": {"o": "a"}}, {"int": [4, 6], "when": {"o": "b"}}]
    assert advice(lambda p, *_: -p["x"], params={"o": ["a", "b"], "x": x}) == [
        ("edge", "x: [{choice: [1, 2, 3], when: {o: a}}, {int: [4, 8], when: {o: b}}]")
    ]

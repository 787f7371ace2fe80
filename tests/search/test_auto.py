"""What the default sampler does beyond the others, which test_samplers.py covers it with."""

import json
import math
import random
import subprocess
import sys
from itertools import combinations
from statistics import median

import numpy as np
import optuna
import pytest
from simulation import Simulation, X, bowl

from sweep.search.samplers.auto.sampler import ProcessSampler

UNIT = {"float": [0.0, 1.0]}


def losses(function):
    return lambda params, seed, epoch: {"loss": function(**params)}


def best(study):
    return min(study.having("complete"), key=study.state.score).params


def test_a_study_keeps_the_default_that_it_began_with():
    new, old = Simulation(trials=3).run(), Simulation(trials=3, sampler="tpe").run()
    for study, default in ((new, "auto"), (old, "tpe")):
        assert study.run(sampler=None, trials=4).state.spec.sampler_name == default
        for name in ("auto", "tpe", "random"):
            assert study.run(sampler=name).state.spec.sampler_name == name
            assert study.run(sampler=None).state.spec.sampler_name == default


def test_a_study_of_the_old_default_is_checked_moved_and_resumed_as_it_was(project):
    project.counter(sampler="tpe", params=X, trials=2, epochs=1).run()
    file = project.root / "s.yaml"
    lines = [line for line in file.read_text().splitlines() if not line.startswith("sampler")]
    file.unlink()
    file.with_name("moved.yaml").write_text("\n".join(lines))
    assert "by tpe" in project.cli("check", "moved.yaml")
    output = project.cli("run", "moved.yaml", "--trials", 3)
    assert "Resuming" in output and "Changed the sampler" not in output
    project.cli("run", "moved.yaml", "--fresh")
    assert "by auto" in project.cli("check", "moved.yaml")


def test_it_finds_the_best_branch_and_the_best_within_it():
    space = {
        "kind": ["a", "b", "c", "d"],
        "x": UNIT | {"when": {"kind": ["a", "c"]}},
        "fixed": {"choice": [1], "when": {"kind": "c"}},
        "y": UNIT | {"when": {"fixed": 1}},
    }

    def loss(kind, x=0.0, fixed=None, y=0.2):
        return {"a": 0.3, "b": 0.5, "c": 0.0, "d": 0.4}[kind] + (x - 0.6) ** 2 + (y - 0.2) ** 2

    study = Simulation(losses(loss), params=space, trials=30).run(2)
    assert loss(**best(study)) < 0.002


def test_listed_numbers_have_an_order_whatever_the_order_in_the_file():
    values = [2**power for power in range(24)]
    curve = losses(lambda a, b: abs(math.log2(a) - 17) + abs(math.log2(b) - 5))
    studies = [
        Simulation(curve, params={"a": listed, "b": listed}, trials=25).run()
        for listed in (values, values[1::2] + values[::2])
    ]
    assert best(studies[0]) == {"a": 2**17, "b": 2**5}
    assert [t.params for t in studies[0].trials] == [t.params for t in studies[1].trials]


def test_it_learns_each_unordered_choice_apart():
    choices = ["relu", None, 1, True, [1, 2]]
    wanted = dict(zip("abcd", map(json.dumps, choices[1:]), strict=True))
    curve = losses(lambda **params: sum(json.dumps(params[n]) != wanted[n] for n in wanted))
    study = Simulation(curve, params=dict.fromkeys(wanted, choices), trials=35).run(2)
    assert min(map(study.state.score, study.trials)) == 0  # one of 625


def test_the_trials_of_a_stack_differ():
    curve = losses(lambda x, y: (x - 0.3) ** 2 + math.sin(5 * y))
    keys = {"params": {"x": UNIT, "y": UNIT}, "may_differ_in_stack": {"x", "y"}}
    study = Simulation(curve, trials=12, stack=6, **keys).run()
    points = [list(member.params.values()) for member in study.assignments[1].trials]
    assert median(math.dist(a, b) for a, b in combinations(points, 2)) > 0.2
    assert min(math.dist(a, b) for a, b in combinations(points, 2)) > 0.02


def test_a_quarter_of_the_trials_may_be_in_stacks_at_once():
    study = Simulation(trials=40, may_differ_in_stack={"x"}).run(2)
    assert max(len(assignment.trials) for assignment in study.assignments) == 5


def test_it_spreads_along_the_front_of_two_objectives_and_resumes_the_same():
    def curve(params, seed, epoch):
        x, y = params.values()
        return {"loss": x + abs(y - 0.4) if y < 0.9 else math.nan, "gain": x - abs(y - 0.4)}

    keys = {"params": {"x": UNIT, "y": UNIT}, "maximize": "gain", "trust_direction": True}
    whole, broken = (Simulation(curve, trials=40, **keys) for _ in "ab")
    tried = [trial.params for trial in whole.run().trials]
    assert [trial.params for trial in broken.run_with_kills(70).trials] == tried
    front = [params["x"] for params in tried if abs(params["y"] - 0.4) < 0.05]
    assert len(front) >= 15 and min(front) < 0.2 and max(front) > 0.8


def test_it_leaves_a_region_where_trials_fail():
    study = Simulation(losses(lambda x: -x if x < 0.6 else 1 / 0), trials=30).run()
    assert best(study)["x"] > 0.55
    assert sum(trial.params["x"] > 0.7 for trial in study.trials[10:]) <= 3


def test_failures_by_accident_do_not_bury_the_best_region():
    def loss(**params):
        return sum((value - 0.3) ** 2 for value in params.values())

    def flaky(**params):
        return 1 / 0 if random.Random(str(params)).random() < 0.25 else loss(**params)

    keys = {"params": dict.fromkeys("abcd", UNIT), "trials": 40}
    studies = [Simulation(losses(flaky), seed=seed, **keys).run(2) for seed in range(5)]
    assert median(loss(**best(study)) for study in studies) < 0.008


def shown(study):
    """The values by epoch that the sampler has of each trial."""
    records = study.planner._proposer._sampler()._mirror.records
    return [record.intermediate_values for record in records]


@pytest.mark.parametrize("scheduler", ["asha", "median"])
def test_it_learns_from_the_first_epoch_that_has_a_score(scheduler):
    def curve(params, seed, epoch):
        return bowl(params, seed, epoch) if epoch % 3 == 0 else {"lr": 1}

    study = Simulation(curve, scheduler=scheduler, epochs=9, trials=6).run()
    assert [values[3] for values in shown(study)] == [
        bowl(trial.params, 0, 3)["loss"] for trial in study.trials
    ]
    assert {min(values) for values in shown(study)} == {3}


def test_a_trial_that_fails_once_promoted_looks_the_same_after_a_resume():
    def curve(params, seed, epoch):
        return 1 / 0 if epoch == 2 and params["x"] == 0.3 else bowl(params, seed, epoch)

    study = Simulation(curve, scheduler="asha", epochs=3, trials=6, start_with=[{"x": 0.3}]).run()
    before = shown(study)
    assert before[0] == {} and shown(study.run()) == before


@pytest.mark.parametrize("scheduler", [None, "asha", "median"])
def test_repeats_may_score_the_largest_float(scheduler):
    curve = losses(lambda x: sys.float_info.max if x > 0.5 else x)
    study = Simulation(curve, repeats=2, trials=8, epochs=3, scheduler=scheduler).run()
    assert best(study)["x"] < 0.5 < max(trial.params["x"] for trial in study.trials)


def test_it_goes_to_the_ends_of_a_range_but_not_onto_those_of_a_continuous_one():
    space = {"a": UNIT, "b": {"float": [1e-3, 1.0], "log": True}, "n": {"int": [1, 50]}}
    study = Simulation(losses(lambda a, b, n: a - b - n / 50), params=space, trials=25).run()
    assert best(study) == pytest.approx({"a": 0, "b": 1, "n": 50}, abs=1e-4)
    assert all(trial.params["a"] > 0 and trial.params["b"] < 1 for trial in study.trials)


def near_a_corner(x, y, **_):
    return (x - 0.1) ** 2 + (y - 0.05) ** 2


@pytest.mark.parametrize("seed", range(8))
def test_it_does_not_stick_in_a_corner_beside_the_best(seed):
    keys = {"params": {"x": UNIT, "y": UNIT}, "trials": 40, "seed": seed}
    assert near_a_corner(**best(Simulation(losses(near_a_corner), **keys).run())) < 0.002


def test_it_keeps_learning_where_an_expression_is_undefined():
    space = {"x": UNIT, "n": {"int": [0, 10**6]}, "r": {"expr": "log(n)"}}
    curve = losses(lambda x, n, r: (x - 0.3) ** 2 + n / 10**6)
    study = Simulation(curve, params=space, trials=30).run()
    assert median(abs(trial.params["x"] - 0.3) for trial in study.trials[15:]) < 0.1
    assert best(study)["n"] < 10**4


@pytest.mark.parametrize("fate", ["diverged", "failed"])
def test_it_leaves_a_region_that_starts_best_and_ends_badly(fate):
    def curve(params, seed, epoch):
        if params["x"] > 0.75 and epoch == 5:
            return {"loss": math.nan if fate == "diverged" else 1 / 0}
        return {"loss": 1 / (1 + params["x"] * epoch) + (params["y"] - 0.4) ** 2}

    keys = {"params": {"x": UNIT, "y": UNIT}, "scheduler": "asha", "epochs": 27, "trials": 81}
    study = Simulation(curve, **keys).run(2)
    assert len(study.having(fate)) < 30 and best(study)["x"] > 0.5


def test_it_gives_up_on_what_no_rung_would_promote():
    def curve(params, seed, epoch):
        return {"loss": 1 + (params["x"] - 0.3 - 0.4 * math.log(epoch, 27)) ** 2 - epoch / 27}

    study = Simulation(curve, scheduler="asha", epochs=27, trials=80).run(2)
    assert best(study)["x"] > 0.38
    assert sum(trial.params["x"] > 0.9 for trial in study.trials) <= 5


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: 1.0,
        lambda x: math.nan,
        lambda x: 1e308 if x > 0.5 else -1e308,
        lambda x: 5e-324 * (x > 0.5),
        lambda x: math.nan if x > 0.1 else 0.0,
    ],
)
@pytest.mark.parametrize("scheduler", [None, "asha", "median"])
def test_any_scores_give_new_configurations(loss, scheduler):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        study = Simulation(losses(loss), trials=14, epochs=3, scheduler=scheduler).run(2)
    assert len({trial.params["x"] for trial in study.trials}) == 14


def test_one_outlier_does_not_hide_the_differences_between_the_rest():
    study = Simulation(losses(lambda x: 1e30 if x > 0.8 else (x - 0.3) ** 2), trials=20).run()
    assert best(study)["x"] == pytest.approx(0.3, abs=0.01)


def test_a_resume_changes_nothing_once_the_model_sees_only_some_trials():
    whole, broken = (Simulation(bowl, trials=150) for _ in "ab")
    broken.run(kill_after=4 * 141).run()
    assert [t.params for t in broken.trials] == [t.params for t in whole.run().trials]


def test_a_resume_changes_nothing_under_require():
    def curve(params, seed, epoch):
        return {"loss": params["x"] + params["y"] ** 2, "size": 1 - params["x"]}

    keys = {"params": {"x": UNIT, "y": UNIT}, "require": ["size < 0.6"], "trials": 30}
    whole, broken = Simulation(curve, **keys).run(), Simulation(curve, **keys).run_with_kills(9)
    assert [t.params for t in broken.trials] == [t.params for t in whole.trials]


def test_it_is_a_sampler_for_any_optuna_study():
    def objective(trial):
        x = trial.suggest_float("x", 1e-3, 1e3, log=True)
        extra = trial.suggest_int("n", 1, 9) if trial.suggest_categorical("on", [0, 1]) else 0
        return extra - math.log10(x / 10) ** 2

    study = optuna.create_study(direction="maximize", sampler=ProcessSampler(seed=0))
    study.optimize(objective, n_trials=30)
    assert study.best_value > 8.9


def test_it_imports_neither_scipy_nor_a_framework():
    script = (
        "import sys; from simulation import Simulation; Simulation(trials=8).run();"
        "sys.exit(not {'scipy', 'torch', 'sklearn'}.isdisjoint(sys.modules))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=__file__.rpartition("/")[0], check=True)

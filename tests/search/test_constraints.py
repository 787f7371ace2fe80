"""`constraints`, `expr` and alternatives, under every sampler and through edits."""

import itertools
import random
from statistics import fmean

import pytest
from optuna import samplers
from simulation import Simulation

from sweep.results.tables import results_table
from sweep.search.ranking import leaders
from sweep.spec.params import parse_space

PARAMS = {
    "ff": {"expr": "4 * width"},
    "width": {"int": [16, 128]},
    "heads": [4, 6],
    "x": {"float": [0.0, 1.0]},
    "opt": ["adam", "sgd", "lion"],
    "lr": [
        {"float": [1e-4, 1e-2], "log": True, "when": {"opt": "adam"}},
        {"float": [0.1, 1.0], "when": {"opt": "sgd"}},
    ],
}
RULES = ["width % heads == 0", "ff * x <= 200", "lr < 0.9"]
SQUARE = {"x": {"float": [0.0, 1.0]}, "y": {"float": [0.0, 1.0]}}


def greedy(params, seed, epoch):
    """Best far beyond what the constraints allow."""
    return {"loss": 1 / epoch - params["x"] - params.get("y", 0) - params.get("width", 0) / 100}


def assert_allowed(study):
    for p in (trial.params for trial in study.trials):
        assert p["width"] % p["heads"] == 0 and p["ff"] == 4 * p["width"] <= 200.001 / (
            p["x"] or 0.1
        )
        low, high = {"adam": (1e-4, 1e-2), "sgd": (0.1, 0.9), "lion": (0, 0)}[p["opt"]]
        assert low <= p.get("lr", 0) <= high and list(p) == [n for n in PARAMS if n in p]


@pytest.mark.parametrize(
    "sampler", ["auto", "random", "qmc", "tpe", "cmaes", "gp", "nsga2", "my.py:f"]
)
def test_every_sampler_spends_its_whole_budget_on_what_is_allowed(sampler):
    if sampler == "gp":
        pytest.importorskip("torch")
        sampler = {"gp": {"n_startup_trials": 18}}  # its draws are slow
    keys = {"params": PARAMS, "constraints": RULES, "sampler": sampler, "trials": 24}
    study = Simulation(greedy, start_with=[{"heads": 6, "opt": "sgd", "lr": 0.5}], **keys)
    study.load = lambda reference: lambda: samplers.RandomSampler(0)
    study.run(workers=3, kill_after=40).run(workers=3)
    assert_allowed(study)
    assert len(study.having("complete")) == len({str(t.params) for t in study.trials}) == 24
    assert study.trials[0].params.items() >= {"heads": 6, "opt": "sgd", "lr": 0.5}.items()


@pytest.mark.parametrize("sampler", ["auto", "tpe", "cmaes"])
def test_a_sampler_goes_on_learning_when_the_best_lies_on_the_boundary(sampler):
    keys = {"params": SQUARE, "constraints": ["x + y <= 0.5"], "trials": 40}
    trials = Simulation(greedy, sampler=sampler, **keys).run().trials
    sums = [trial.params["x"] + trial.params["y"] for trial in trials]
    assert fmean(sums[20:]) > 0.39 and 0.48 < max(sums) <= 0.5 + 1e-15  # at random, 0.33


@pytest.mark.parametrize("sampler", ["grid", "auto", "random", "my.py:f"])
def test_a_small_space_is_used_up_exactly(sampler):
    tenths = {"float": [0, 1], "step": 0.1}
    keys = {"params": {"x": tenths, "y": tenths}, "constraints": "x + y == 0.3", "trials": 9}
    study = Simulation(greedy, sampler=sampler, **keys)
    study.load = lambda reference: lambda: samplers.BruteForceSampler(0)
    assert sorted(trial.params["x"] for trial in study.run().trials) == [0, 0.1, 0.2, 0.3]


def test_mutations_keep_to_the_constraints_and_derive_again():
    scheduler = {"pbt": {"interval": 2, "mutate": ["x", "lr", "width"]}}
    keys = {"params": PARAMS, "constraints": RULES, "trials": 8, "epochs": 20}
    study = Simulation(greedy, sampler="random", scheduler=scheduler, **keys).run()
    assert_allowed(study)
    children = [trial for trial in study.trials if trial.parent is not None]
    assert any(t.params["ff"] != study.trials[t.parent].params["ff"] for t in children)


def test_an_edit_counts_only_what_it_allows_and_undoing_it_costs_nothing():
    def loss(params, seed, epoch):
        return {"loss": -params["ff"]}

    def params(expr):
        return {"width": [1, 2, 3], "ff": {"expr": expr}}

    def standing():
        return [t.params["ff"] for t in study.trials if t.current], leaders(study.state, 1)[
            0
        ].number

    study = Simulation(loss, sampler="grid", params=params("2 * width")).run()
    assert standing() == ([2, 4, 6], 2)
    study.run(constraints="ff < 6")
    assert standing() == ([2, 4], 1)
    study.run(constraints=None, params=params("width ** 2"))  # only width 2 trains the same
    assert standing() == ([4, 1, 9], 4)
    study.run(params=params("2*width"))
    assert standing() == ([2, 4, 6], 2) and len(study.trained) == 5
    assert results_table(study.state)["ff"].to_pylist() == [2, 4, 6, 1, 9]


def test_the_size_and_the_grid_agree_with_plain_loops():
    for rng in map(random.Random, range(30)):
        limit, most = rng.randint(2, 9), rng.randint(1, 4)
        params = {
            "b": [
                {"int": [1, most], "when": {"a": 1}},
                {"choice": [5, 7], "when": {"a": [2, 3]}},
            ],
            "a": {"int": [1, 4]},
            "c": {"choice": [0, 1], "when": {"a": rng.randint(1, 4)}},
            "sum": {"expr": "a + b"},
        }
        space, expected = parse_space(params, [f"sum <= {limit}"]), 0
        for a in range(1, 5):
            values = {1: range(1, most + 1), 4: [None]}.get(a, [5, 7])
            cs = [0, 1] if a == params["c"]["when"]["a"] else [None]
            expected += sum(b is None or a + b <= limit for b, _ in itertools.product(values, cs))
        assert space.size == len(list(space.grid())) == expected
        assert all(space.project(each, {}) == each for each in space.grid())

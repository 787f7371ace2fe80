import math
from importlib.util import find_spec
from statistics import median

import pytest
from simulation import Simulation, bowl

from sweep.errors import InputError

PLANE = {"x": {"float": [0.0, 1.0]}, "y": {"float": [0.01, 100.0], "log": True}}
MIXED = PLANE | {
    "kind": ["a", "b", 1, True],
    "n": {"int": [1, 9], "step": 2},
    "z": {"float": [0.0, 1.0], "when": {"kind": "a"}},
}
LEARNERS = [
    "auto",
    "tpe",
    "cmaes",
    {"nsga2": {"population_size": 6}},
]
SAMPLERS = ["random", "qmc", {"cmaes": {"with_margin": True, "popsize": 4}}, *LEARNERS]


def valley(params, seed, epoch):
    return {"loss": (params["x"] - 0.8) ** 2 + (math.log10(params["y"]) - 1) ** 2 / 16}


def tried(study):
    return [trial.params for trial in study.trials]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_kills_do_not_change_what_one_worker_tries(sampler):
    whole, broken = (Simulation(valley, sampler=sampler, params=MIXED, trials=24) for _ in "ab")
    assert tried(broken.run_with_kills(19)) == tried(whole.run())
    assert all(whole.state.spec.space.project(p, {}) == p for p in tried(whole))
    assert max(map(len, whole.events[1:])) < 500


@pytest.mark.parametrize("sampler", LEARNERS, ids=str)
def test_later_trials_are_better(sampler):
    study = Simulation(valley, sampler=sampler, params=PLANE, trials=60).run_with_kills(
        70, workers=2
    )
    blind = Simulation(valley, sampler="random", params=PLANE, trials=60).run()
    late, chance = (
        [s.state.score(t) for t in s.trials[-n:]] for s, n in ((study, 10), (blind, 60))
    )
    assert median(late) < median(chance) / 3


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_edits_failures_and_asha_leave_a_sampler_working(sampler):
    def curve(params, seed, epoch):
        if params["x"] < 0.25 and epoch > (params["n"] > 4):
            return {"loss": math.nan if params["kind"] == "a" else 1 / 0}
        return valley(params, seed, epoch)

    study = Simulation(curve, params=MIXED, trials=14, epochs=3, scheduler="asha").run(2)
    study.run(2, sampler=sampler, trials=28)
    narrower = MIXED | {"x": {"float": [0.1, 0.9]}, "kind": ["b", "a", 1]}
    study.run(2, params=narrower, trials=30, retry_failed=True)
    study.run(2, minimize=None, maximize="loss", trust_direction=True, trials=34, epochs=4)
    assert len(study.state.configurations) == sum(trial.current for trial in study.trials) == 34


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_a_small_space_is_used_up_without_repeats(sampler):
    space = {"x": {"float": [0.0, 1.0], "step": 0.25}, "y": [1, 10, 100]}
    study = Simulation(valley, sampler=sampler, params=space, trials=20).run(2)
    assert len(study.state.configurations) == len(study.trials) == 15
    assert study.planner.is_exhausted


def test_qmc_covers_evenly_across_runs_and_follows_the_seed():
    study = Simulation(sampler="qmc", trials=5).run().run(3, trials=16)
    assert sorted(int(params["x"] * 16) for params in tried(study)) == list(range(16))
    assert tried(Simulation(sampler="qmc", trials=5, seed=1).run()) != tried(study)[:5]


def test_cmaes_starts_from_what_earlier_trials_found():
    study = Simulation(valley, sampler="random", params=PLANE, trials=60).run()
    study.run(sampler="cmaes", trials=66)
    assert median(params["x"] for params in tried(study)[60:]) == pytest.approx(0.8, abs=0.15)


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_divergence_is_avoided_though_few_trials_complete(sampler):
    def curve(params, seed, epoch):
        return {"loss": math.nan} if params["x"] > 0.5 else bowl(params, seed, epoch)

    study = Simulation(curve, sampler=sampler, scheduler="asha", trials=50, epochs=27).run()
    assert sum(trial.status == "diverged" for trial in study.trials[20:]) <= 5


@pytest.mark.skipif(not find_spec("torch"), reason="torch is an optional package")
def test_gp_finds_the_valley_through_kills():
    sampler = {"gp": {"n_startup_trials": 6}}
    whole, broken = (Simulation(valley, sampler=sampler, params=PLANE, trials=14) for _ in "ab")
    assert tried(broken.run_with_kills(19)) == tried(whole.run())
    assert min(map(whole.state.score, whole.trials)) < 1e-3


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr("sweep.search.samplers.builtin.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install.* torch"):
        Simulation(sampler="gp", trials=1).run()

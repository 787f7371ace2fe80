import math
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import Simulation

from sweep.results.study import Study
from sweep.store.paths import StudyPaths


def loaded(simulation):
    return Study(StudyPaths(Path("study")), simulation.state)


def test_a_lucky_seed_does_not_win():
    losses = {0: [0.0, 5.0, 4.0], 1: [1.0, 2.0, 3.0], 2: [0.5, math.nan, 0.5]}
    simulation = Simulation(
        lambda params, seed, epoch: {"loss": losses[params["mean"]][seed]},
        sampler="grid",
        params={"mean": [0, 1, 2]},
        repeats=2,
    )
    study = loaded(simulation.run(2).run(2, repeats=3))
    assert len(simulation.trained) == 9
    assert study.best.params == {"mean": 1}
    summary = study.summary
    assert list(summary.columns) == ["param_mean", "mean", "std", "count", "trials"]
    assert list(summary.param_mean) == [1, 0, 2]
    assert list(summary["mean"]) == pytest.approx([2, 3, math.nan], nan_ok=True)
    assert list(summary["std"][:2]) == pytest.approx([1, math.sqrt(7)])
    assert list(summary["count"]) == [3, 3, 2]
    assert list(summary.trials[0]) == [2, 3, 7]


def test_the_sampler_follows_the_mean():
    def curve(params, seed, epoch):
        """Seed 0 alone points to x = 0, and has the lowest values."""
        x = params["x"]
        return {"loss": (x - 0.8) ** 2 + (5 * x - 10) * (1 if seed == 0 else -1)}

    study = Simulation(curve, trials=30, repeats=2).run(2)
    assert median(t.params["x"] for t in study.trials[-20:]) == pytest.approx(0.8, abs=0.15)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=2, max_size=12))
def test_the_front_is_what_nothing_beats(rows):
    simulation = Simulation(
        lambda params, *_: dict(zip("abc", rows[params["x"]], strict=True)),
        sampler="grid",
        params={"x": list(range(len(rows)))},
        maximize=["a", "b"],
        minimize="c",
    )
    study = loaded(simulation.run())
    unbeaten = [
        not any(o != r and o[0] >= r[0] and o[1] >= r[1] and o[2] <= r[2] for o in rows)
        for r in rows
    ]
    assert list(study.results.pareto) == unbeaten
    assert sorted(t.number for t in study.pareto) == [n for n, on in enumerate(unbeaten) if on]


@pytest.mark.parametrize("sampler", ["tpe", {"nsga2": {"population_size": 8}}], ids=str)
def test_samplers_approach_the_front(sampler):
    def curve(params, seed, epoch):
        x, waste = params["x"], params["waste"]
        return {"loss": math.nan if waste > 0.9 else x + 4 * waste, "size": 1 - x + 4 * waste}

    space = {"x": {"float": [0.0, 1.0]}, "waste": {"float": [0.0, 1.0]}}
    simulation = Simulation(
        curve, sampler=sampler, params=space, trials=48, minimize=["loss", "size"]
    )
    study = loaded(simulation.run_with_kills(60, workers=2))
    assert study.results.waste[-16:].median() < 0.25
    assert {"mean", "size_mean", "size_std"} <= set(study.summary.columns)


def test_a_second_objective_can_follow_a_pruner():
    def curve(params, seed, epoch):
        return {"loss": params["x"], "size": 1 - params["x"]}

    pruner = {"threshold": {"upper": -1.0}}
    simulation = Simulation(curve, scheduler=pruner, epochs=2, trials=12).run()
    study = loaded(simulation.run(scheduler=None, minimize=["loss", "size"], trials=14))
    assert sorted(trial.number for trial in study.pareto) == [12, 13]

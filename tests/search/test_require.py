import json
import math

import pytest
from simulation import Simulation

import sweep
from sweep.coordinator.edits import has_results
from sweep.errors import InputError, SweepError
from sweep.search.ranking import leaders, pareto_front
from sweep.search.target import is_target_met
from sweep.spec.schema import Spec

GRID = {"sampler": "grid", "params": {"x": list(range(9))}}


def costly(params, seed, epoch):
    """The loss falls as x and the time rise."""
    return {"loss": 1 / epoch - params["x"], "ms": params["x"]}


def best_x(simulation):
    return [trial.params["x"] for trial in leaders(simulation.state, 1)]


@pytest.mark.parametrize(
    ("text", "metrics", "shortfall"),
    [
        ("ms < 20", {"ms": 19}, 0),
        ("ms < 20", {"ms": 30}, 0.5),
        ("ms < 20", {"ms": 20}, 1e-12),
        ("ms <= 20", {"ms": 20}, 0),
        ("ms < 20", {}, math.inf),
        ("not ms > 20", {"ms": math.nan}, math.inf),
        ("10 < ms < 20 and `val/auc` > 0.5", {"ms": 5, "val/auc": 0.25}, 1),
        ("abs(a.b - c) < 1 or c == 3", {"a.b": 9, "c": 3}, 0),
        ("1 / ms < 20", {"ms": 0}, math.inf),
    ],
)
def test_shortfall(text, metrics, shortfall):
    spec = Spec(function="f.py:f", minimize="loss", trials=1, require=text)
    assert spec.shortfall(metrics) == shortfall


@pytest.mark.parametrize("text", ["ms", "1 < 2", "ms < 'a'", "ms <", "open(ms) < 1"])
def test_what_is_no_condition_on_a_metric_is_refused(text):
    with pytest.raises(InputError):
        Spec(function="f.py:f", minimize="loss", trials=1, require=text)


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("scheduler", [None, "asha", {"median": {"n_startup_trials": 1}}])
def test_the_best_that_meets_it_trains_to_the_end(scheduler, saves):
    keys = {**GRID, "params": {"x": list(range(8, -1, -1))}, "scheduler": scheduler}
    run = Simulation(costly, saves, **keys, epochs=9, require="ms < 3.5").run()
    [best] = leaders(run.state, 1)
    assert (best.params["x"], best.status, best.epoch) == (3, "complete", 9)


def test_the_target_and_the_front_need_it():
    run = Simulation(costly, **GRID, epochs=1, require="ms < 3.5").run()
    assert not is_target_met(run.run(stop={"target": -5}).state)
    assert is_target_met(run.run(stop={"target": -2}).state)
    front = pareto_front(run.run(stop=None, minimize=["loss", "ms"]).state)
    assert [repeats[0].params["x"] for repeats in front] == [3, 2, 1, 0]


def test_repeats_meet_it_by_their_mean_and_one_that_meets_it_stands_for_them():
    def curve(params, seed, epoch):
        return {"loss": -params["x"] - seed, "ms": params["x"] + 2 * seed}

    run = Simulation(curve, **GRID, epochs=1, repeats=2, require="ms < 4.5").run()
    assert [(t.params["x"], t.seed) for t in leaders(run.state, 1)] == [(3, 0)]


def test_an_edit_scores_again_and_can_be_undone():
    run = Simulation(costly, **GRID, epochs=2).run()
    for require, best in [("ms < 2", [1]), ("ms < 0", []), (None, [8]), ("ms < 2", [1])]:
        assert best_x(run.run(require=require)) == best
    assert len(run.trained) == 18
    with pytest.raises(InputError, match="never reports mss"):
        run.run(require="mss < 1")


@pytest.mark.parametrize("sampler", ["auto", "tpe", {"nsga2": {"population_size": 8}}])
def test_samplers_learn_where_it_is_met(sampler):
    params = {name: {"float": [0.0, 1.0]} for name in "xabc"}
    run = Simulation(costly, params=params, sampler=sampler, trials=48, epochs=1)
    run.run(require="ms < 0.2")
    late = [trial.params["x"] for trial in run.trials[24:]]
    assert sum(x < 0.3 for x in late) > 12  # the objective alone leads to 1
    assert best_x(run)[0] < 0.2


def test_every_view_and_the_checkpoint_agree(project):
    source = """
        def train(trial):
            for epoch in trial.epochs():
                size = epoch * trial.params["x"]
                save = lambda folder: (folder / "size").write_text(str(size))
                trial.report({"loss": -size, "size": size}, save=save)
    """
    project.write("train.py", source)
    keys = {"function": "train.py:train", "minimize": "loss", "sampler": "grid", "workers": 1}
    project.sweep(**keys, epochs=20, params={"x": [3, 4, 50]}, require="sise < 10")
    assert "never reports sise" in project.run(expect=2)
    project.sweep(require="size < 10", checkpoints={"top": 1}).run("--fresh")
    study = sweep.load(project.study)
    assert [(t.params["x"], t.best_epoch) for t in study.top(5)] == [(3, 3), (4, 2)]
    assert (study.best.checkpoint / "size").read_text() == "9"
    assert list(project.results["feasible"]) == list(study.summary["feasible"]) == [1, 1, 0]

    said = "No trial meets `require`"
    assert said in project.sweep(require="size < 1").run()
    study = sweep.load(project.study)
    with pytest.raises(SweepError, match="closest is trial 0, with size 3"):
        _ = study.best
    assert said in json.loads(project.cli("status", "s.yaml", "--json"))["unmet"]
    project.cli("report", "s.yaml")
    assert said in (project.study / "report.html").read_text()
    assert said in study._repr_html_()
    assert (study[0].find_checkpoint(3).path / "size").read_text() == "9"


def test_trials_that_never_report_it_do_not_stand_in_the_way_of_mending_the_code():
    run = Simulation(**GRID, epochs=2, require="ms < 3.5").run()
    assert best_x(run) == []
    assert not has_results(run.state, run.state.spec)

"""`sampler: file.py:make`."""

import functools
import math
from statistics import median

import optuna
import pytest
from optuna import samplers
from simulation import Simulation, bowl, noisy
from support import wait_until

from sweep.errors import InputError

PLANE = {"x": {"float": [0.0, 1.0]}, "y": {"float": [0.01, 100.0], "log": True}}
FINITE = {  # 30 configurations
    "x": {"float": [0.1, 0.3], "step": 0.1},
    "kind": ["a", None, True],
    "sizes": [[1, 2], [3]],
    "n": {"int": [1, 5], "step": 2, "when": {"kind": "a"}},
}
RANDOM = functools.partial(samplers.RandomSampler, seed=0)
GRID = {"x": [0.1, 0.3], "kind": ["a", None, True], "sizes": ["[3]"], "n": [1, 3, 5]}


def searched_by(make, curve=bowl, **keys):
    study = Simulation(curve, sampler="mine.py:make", **keys)
    study.load = lambda reference: make
    return study


class Spy(samplers.RandomSampler):
    def __init__(self):
        super().__init__(seed=0)
        self.begun, self.ended, self.seen = [], [], []

    def before_trial(self, study, trial):
        self.study = study
        self.begun.append(trial.number)
        self.seen += study.trials

    def after_trial(self, study, trial, state, values):
        self.ended.append((trial, state.name, values))


@pytest.mark.parametrize("workers", [1, 12])
@pytest.mark.parametrize("kill_every", [math.inf, 53])
@pytest.mark.parametrize(
    ("make", "count", "ending"),
    [
        (samplers.BruteForceSampler, 30, "The space is exhausted"),
        (lambda: samplers.GridSampler(GRID), 10, "The sampler ended the search"),
        (lambda: samplers.PartialFixedSampler({"kind": None}, RANDOM()), 6, "only repeats itself"),
    ],
    ids=["brute force", "grid", "partly fixed"],
)
def test_a_sampler_ends_the_search_with_nothing_twice(make, count, ending, workers, kill_every):
    study = searched_by(make, params=FINITE, trials=50, repeats=2)
    study.run_with_kills(kill_every, workers=workers).run(workers)
    assert len(study.state.configurations) == count
    assert len(study.trials) == len(study.having("complete")) == len(study.trained) == 2 * count
    assert ending in study.planner.why_exhausted()


@pytest.mark.parametrize("scheduler", [None, "asha", "hyperband", "pbt"])
@pytest.mark.parametrize("name", ["TPE", "CmaEs", "QMC", "NSGAII", "NSGAIII", "Random"])
def test_optunas_samplers_survive_failures_kills_and_edits(name, scheduler):
    def curve(params, seed, epoch):
        if params["x"] > 0.8:
            return {"loss": math.nan if params["kind"] else 1 / 0}
        return bowl(params, seed, epoch)

    def make():
        return getattr(samplers, f"{name}Sampler")(seed=0)

    space, start = FINITE | PLANE, [{"x": 0.5, "sizes": [3]}]
    study = searched_by(make, curve, params=space, trials=14, epochs=3, start_with=start)
    study.run_with_kills(60, workers=3, scheduler=scheduler)
    study.run(3, params=space | {"kind": ["a", None, 1, True]}, trials=18)
    assert len(study.state.roots()) == 18
    assert start[0].items() <= study.trials[0].params.items()


@pytest.mark.parametrize("scheduler", [None, "asha"])
def test_relative_sampling_gets_the_space_and_sets_the_values(scheduler):
    class Halfway(Spy):
        space = None

        def infer_relative_search_space(self, study, trial):
            self.space = self.space or optuna.search_space.IntersectionSearchSpace()
            return self.space.calculate(study)

        def sample_relative(self, study, trial, search_space):
            return {"x": (study.best_params["x"] + 0.3) / 2} if search_space else {}

    study = searched_by(Halfway, params=PLANE, trials=30, epochs=3, scheduler=scheduler).run(2)
    assert median(abs(trial.params["x"] - 0.3) for trial in study.trials[-9:]) < 0.02


def test_hooks_are_called_once_a_configuration_with_its_mean_and_its_own_values():
    spy = Spy()
    study = searched_by(lambda: spy, noisy, params=FINITE | PLANE, trials=9, epochs=2, repeats=2)
    study.run(3)
    assert spy.begun == sorted(trial.number for trial, _, _ in spy.ended) == list(range(9))
    for trial, state, values in spy.ended:
        repeats = study.state.roots()[trial.number]
        assert (state, values) == ("COMPLETE", [sum(map(study.state.score, repeats)) / 2])
        assert list(trial.intermediate_values) == [1, 2]
        assert trial.distributions["kind"].choices == ("a", None, True)
        assert trial.distributions["sizes"].choices == ("[1,2]", "[3]")


def test_every_epoch_shows_while_trials_run_and_pause():
    spy = Spy()
    searched_by(lambda: spy, trials=20, epochs=9, scheduler={"asha": {"min_resource": 3}}).run(4)
    curves = {(trial.state.name, *trial.intermediate_values) for trial in spy.seen}
    assert {("RUNNING", 1, 2), ("PRUNED", 1, 2, 3), ("COMPLETE", *range(1, 10))} <= curves


def test_a_resume_hands_a_new_sampler_the_earlier_trials():
    study = searched_by(Spy, trials=3, epochs=2).run()
    spy = Spy()
    study.load = lambda reference: lambda: spy
    study.run(trials=4)
    told = [(trial.params, values) for trial, _, values in spy.ended]
    assert told[:3] == [(t.params, [study.state.score(t)]) for t in study.trials[:3]]
    assert len(study.trials) == 4


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("scheduler", [None, "asha"])
def test_a_sampler_that_repeated_itself_is_asked_again_after_a_result(scheduler, workers):
    class Descending(Spy):
        def sample_independent(self, study, trial, name, distribution):
            done = study.get_trials(False, [optuna.trial.TrialState.COMPLETE])
            return min((each.params[name] for each in done), default=1) - 0.125

    study = searched_by(Descending, trials=4, epochs=3, scheduler=scheduler).run(workers)
    assert [trial.params["x"] for trial in study.trials] == [0.875, 0.75, 0.625, 0.5]
    assert not study.planner.is_exhausted


def test_a_sampler_that_never_moves_on_still_ends_the_search():
    make = functools.partial(samplers.PartialFixedSampler, {"x": 0.5}, RANDOM())
    study = searched_by(make, trials=4, epochs=3, scheduler="asha").run()
    assert [trial.status for trial in study.trials] == ["complete"]
    assert study.planner.is_exhausted
    assert study.planner.why_exhausted().endswith("repeats itself after 1 configuration")


@pytest.mark.parametrize("is_relative", [True, False])
@pytest.mark.parametrize(
    ("domain", "value"),
    [({"float": [0, 1]}, 5.0), ({"float": [0, 1], "step": 0.5}, 0.3), ({"int": [1, 5]}, 2.5)],
)
def test_a_value_outside_the_space_is_refused_however_it_is_drawn(domain, value, is_relative):
    class Outside(Spy):
        def infer_relative_search_space(self, study, trial):
            return study.trials[0].distributions if is_relative else {}

        def sample_relative(self, study, trial, search_space):
            return dict.fromkeys(search_space, value)

        def sample_independent(self, study, trial, name, distribution):
            return distribution.low if is_relative else value

    with pytest.raises(InputError, match=f"it drew {value} for x"):
        searched_by(Outside, params={"x": domain}, trials=2).run()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: samplers.TPESampler, "must return an Optuna sampler"),
        (lambda seed: None, "missing 1 required positional argument"),
        (lambda: samplers.GridSampler({"x": [7]}), "drew 7 for x, which is float 0 to 1"),
        (samplers.BruteForceSampler, "step must be given"),
    ],
)
def test_a_faulty_sampler_is_named(make, message):
    study = searched_by(make, trials=2)
    with pytest.raises(InputError, match=f"mine.py:make failed: .*{message}"):
        study.run()
    assert not study.trials


COUNTING = """
import optuna

class Counting(optuna.samplers.RandomSampler):
    next = ended = 0

    def sample_independent(self, study, trial, name, distribution):
        self.next += 1
        return self.next

    def after_trial(self, study, trial, state, values):
        self.ended += 1
        if trial.params["x"] == 12:
            study.stop()
        FAULT

def make():
    return Counting()
"""


def test_the_command_survives_a_fault_an_edit_and_a_kill(project):
    project.counter("time.sleep(0.02)", sampler="own/mine.py:make", trials=40, epochs=3)
    project.sweep(params={"x": {"int": [0, 99]}})
    assert "sampler: cannot import own/mine.py" in project.cli("check", "s.yaml", expect=2)

    project.write("own/mine.py", COUNTING.replace("FAULT", "1 / (self.ended - 3)"))
    output = project.cli("run", "s.yaml", expect=2)
    assert "own/mine.py:make failed: ZeroDivisionError: division by zero (mine.py:14)" in output
    assert sum(project.results.status == "complete") >= 3

    project.write("own/mine.py", COUNTING.replace("FAULT", ""))
    process = project.start()
    wait_until(lambda: len(project.trained()) >= 20 or process.poll() is not None)
    process.kill()
    process.wait()
    assert "The sampler ended the search" in project.run()
    results = project.results
    assert set(results.status) == {"complete"}
    assert list(results.x) == list(range(1, len(results) + 1))
    assert 12 <= len(results) < 40
    status = project.cli("status", "s.yaml")
    assert "finished" in status
    assert "run it again" not in status

import math
from pathlib import Path

import pytest
from simulation import Simulation, bowl

from sweep.results.study import Study
from sweep.store.paths import StudyPaths

SPACE = {"x": {"float": [0.0, 1.0]}, "units": [8, 16, 32], "rate": [0.1, 0.2, 0.4]}


def pbt(curve=bowl, **keys):
    defaults = {"scheduler": "pbt", "sampler": "random", "trials": 8, "epochs": 12, "params": SPACE}
    return Simulation(curve, **defaults | keys)


def children(study):
    return [(t, study.trials[t.parent]) for t in study.trials if t.parent is not None]


def family(study):
    return [(t.params, t.parent, t.parent_epoch, t.status, t.epoch) for t in study.trials]


def assert_the_population_held(study, size):
    assert len(set(study.trained)) == len(study.trained)
    epochs = [epoch for _, epoch in study.trained]
    assert {epochs.count(epoch) for epoch in range(1, study.keys["epochs"] + 1)} == {size}
    assert len(study.having("complete")) == size


def test_the_worst_give_way_to_children_of_the_best():
    study = pbt().run(3)
    assert_the_population_held(study, 8)
    assert len(children(study)) == len(study.having("pruned")) == 2 * 5
    founders = sorted(study.trials[:8], key=lambda trial: abs(trial.params["x"] - 0.3))
    assert [(trial.status, trial.epoch) for trial in founders[-2:]] == [("pruned", 2)] * 2
    assert [parent for child, parent in children(study)[:2]] == founders[:2]
    for child, parent in children(study):
        assert child.history.epochs[0] == child.parent_epoch + 1
        assert child.params != parent.params
        assert study.state.spec.space.project(child.params, {}) == child.params
    assert len({trial.name for trial in study.trials}) == len(study.trials)


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ({}, {"x", "rate"}),
        ({"mutable": frozenset({"x"})}, {"x"}),
        ({"scheduler": {"pbt": {"mutate": ["units"]}}}, {"units"}),
    ],
)
def test_only_what_keeps_shapes_mutates(keys, changed):
    pairs = children(pbt(**keys).run())
    assert {n for c, p in pairs for n in SPACE if c.params[n] != p.params[n]} == changed


def test_workers_and_stacks_change_nothing():
    stacked = pbt(may_differ_in_stack={"x", "rate"}, sampler="tpe", trials=12).run(3)
    assert max(len(a.trials) for a in stacked.assignments if a.until > 2) > 1
    assert family(stacked) == family(pbt(sampler="tpe", trials=12).run(1))


def test_a_kill_at_any_event_keeps_the_population():
    whole = pbt(trials=4, epochs=6).run(2)
    for kill_after in range(1, len(whole.events)):
        study = pbt(trials=4, epochs=6).run(2, kill_after=kill_after).run(2)
        assert_the_population_held(study, 4)
        assert {child.parent_epoch for child, _ in children(study)} == {2, 4}, kill_after


def test_a_diverged_trial_is_replaced():
    def curve(params, seed, epoch):
        return {"loss": math.nan} if params["x"] > 0.6 else bowl(params, seed, epoch)

    study = pbt(curve, scheduler={"pbt": {"resample": 0}}).run(2)
    assert study.having("diverged")
    assert len(study.having("complete")) == 8


def test_the_population_and_the_budget_can_grow():
    study = pbt().run(2).run(2, epochs=16).run(2, trials=12)
    assert_the_population_held(study, 12)
    assert study.run().planner.trials_left == 0


def test_equal_trials_are_left_alone():
    assert not children(pbt(lambda *_: {"loss": 1.0}).run())


def test_a_trainer_that_saves_nothing_is_told():
    study = pbt(saves=False).run(2)
    assert_the_population_held(study, 8)
    assert ["nothing to copy" in notice for notice in study.notices] == [True]


def test_lineage_covers_every_epoch_once(tmp_path):
    simulation = pbt().run()
    study = Study(StudyPaths(tmp_path), simulation.state)
    lineage = study.lineage(len(study) - 1)
    assert len(lineage) > 1
    assert list(lineage.first_epoch) == [1, *(lineage.last_epoch[:-1] + 1)]
    assert lineage.last_epoch.iloc[-1] == 12
    assert list(lineage.x) == [study[number].params["x"] for number in lineage.trial]
    assert list(study.results.parent[lineage.trial[1:]]) == list(lineage.trial[:-1])
    assert study.lineage().equals(study.lineage(study.best))


def test_a_cleaned_child_is_not_ranked_against_those_that_trained_longer():
    def overfits(params, seed, epoch):
        return {"loss": bowl(params, seed, epoch)["loss"] + (epoch > 12)}

    study = pbt(overfits, score="last").run()
    child = next(trial for trial in study.having("complete") if trial.parent is not None)
    study.record({"event": "drop", "trial": child.number})
    study.run(epochs=16)
    assert Study(StudyPaths(Path()), study.state).best.epochs == 16

import math
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Simulation, bowl, noisy

from sweep.search.ranking import leaders, rank
from sweep.search.schedulers.asha import rung_counts, rung_epochs


def asha(curve=bowl, **keys):
    defaults = {"scheduler": "asha", "sampler": "random", "trials": 27, "epochs": 9}
    return Simulation(curve, **defaults | keys)


def assert_the_winner_finished(study):
    scores = [score for t in study.trials if (score := study.state.score(t)) is not None]
    winner = leaders(study.state, 1)[0]
    assert (winner.status, winner.epoch) == ("complete", study.state.spec.epochs)
    assert study.state.score(winner) == min(scores)


@pytest.mark.parametrize(
    ("options", "epochs", "rungs"),
    [
        ({}, 27, [1, 3, 9, 27]),
        ({}, 20, [1, 3, 9, 20]),
        ({}, 1, [1]),
        ({"min_resource": 2, "reduction_factor": 4}, 40, [2, 8, 32, 40]),
    ],
)
def test_trials_pause_only_at_rungs(options, epochs, rungs):
    study = asha(scheduler={"asha": options}, epochs=epochs, trials=81).run(3)
    assert rung_epochs(study.state.spec) == rungs
    assert sorted({trial.epoch for trial in study.trials}) == rungs
    counts = rung_counts(study.state)
    assert counts[0].reached == 81
    assert sum(count.paused for count in counts) == len(study.having("paused"))


def test_the_best_of_every_rung_go_on_and_most_epochs_are_saved():
    study = asha(trials=81, epochs=27).run(4)
    ranked = sorted(study.trials, key=lambda trial: abs(trial.params["x"] - 0.3))
    for count, epoch in ((18, 3), (6, 9), (1, 27)):
        assert all(trial.epoch >= epoch for trial in ranked[:count])
    assert len(study.trained) * 5 < 81 * 27


@pytest.mark.parametrize("every", [math.inf, 45])
def test_a_rung_promotes_a_third_though_every_new_trial_is_the_best(every):
    space = {"x": [1 - n / 200 for n in range(81)]}
    study = asha(sampler="grid", trials=None, params=space, epochs=27)
    counts = rung_counts(study.run_with_kills(every, workers=2).state)
    # The one more is the last leader, which finishes.
    assert all(high.reached <= low.reached // 3 + 1 for low, high in pairwise(counts))
    assert counts[1].reached >= 27
    assert_the_winner_finished(study)


@settings(max_examples=40)
@given(
    trials=st.integers(1, 30),
    epochs=st.integers(1, 12),
    workers=st.integers(1, 5),
    every=st.integers(12, 60),
    stack=st.sampled_from([1, 4]),
)
def test_whatever_the_kills_no_epoch_trains_twice_and_the_winner_finishes(
    trials, epochs, workers, every, stack
):
    study = asha(noisy, trials=trials, epochs=epochs, stack=stack, may_differ_in_stack={"x"})
    study.run_with_kills(every + 4 * workers * stack, workers=workers)
    assert len(study.trials) == trials
    assert len(set(study.trained)) == len(study.trained) == sum(t.epoch for t in study.trials)
    assert {trial.status for trial in study.trials} <= {"paused", "complete"}
    assert_the_winner_finished(study)
    assert study.run(workers).planner.trials_left == 0


def test_a_kill_at_any_event_promotes_nobody_that_did_not_earn_it():
    whole = asha(trials=12).run()
    for kill_after in range(1, len(whole.events)):
        study = asha(trials=12).run(kill_after=kill_after).run()
        assert sorted(study.trained) == sorted(whole.trained), kill_after


def test_workers_idle_only_behind_the_last_promotions():
    study = asha(noisy, trials=300, epochs=9).run(4)
    # At worst one trial climbs every rung alone, at 1.5 s an epoch.
    assert study.idle_seconds <= 3 * 9 * 1.5
    assert study.now > 100


def test_more_trials_promote_those_that_paused_before():
    study = asha(sampler="grid", trials=None, params={"x": [0.3, 0.4, 0.5]}).run()
    assert [trial.epoch for trial in study.trials] == [9, 1, 1]
    study.run(params={"x": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]})
    assert [trial.epoch for trial in study.trials] == [9, 3, 1, 1, 1, 1]
    assert len(set(study.trained)) == len(study.trained)


def test_more_epochs_add_a_rung():
    study = asha(trials=81).run(2).run(2, epochs=81)
    assert {trial.epoch for trial in study.trials} == {1, 3, 27, 81}
    assert len(set(study.trained)) == len(study.trained)
    assert_the_winner_finished(study)


def test_fewer_epochs_train_nothing():
    study = asha(trials=81, epochs=27).run()
    before = len(study.trained)
    assert len(study.run(epochs=3).trained) == before
    assert all(trial.status == "complete" for trial in study.trials if trial.epoch >= 3)


def test_without_the_scheduler_every_paused_trial_finishes():
    study = asha().run().run(scheduler=None)
    assert sorted(study.trained) == [(n, epoch) for n in range(27) for epoch in range(1, 10)]


@pytest.mark.parametrize("every", [math.inf, 25])
def test_trials_from_before_the_scheduler_take_no_places(every):
    space = {"x": [1 - n / 100 for n in range(20)]}
    study = asha(sampler="grid", trials=None, params=space, scheduler=None).run()
    study.keys |= {"scheduler": "asha", "params": {"x": [1 - n / 100 for n in range(47)]}}
    new = study.run_with_kills(every).trials[20:]
    assert [sum(trial.epoch >= epoch for trial in new) for epoch in (1, 3)] == [27, 9]
    assert_the_winner_finished(study)


@pytest.mark.parametrize("fate", ["diverged", "failed"])
@pytest.mark.parametrize("every", [math.inf, 9])
def test_a_trial_that_comes_to_nothing_gives_its_place_back_at_once(fate, every):
    def curve(params, seed, epoch):
        if params["x"] == 0.3 and epoch == 2:
            return {"loss": math.nan if fate == "diverged" else 1 / 0}
        return bowl(params, seed, epoch)

    study = asha(curve, sampler="grid", trials=None, params={"x": [0.3, 0.4, 0.5, 0.6, 0.7]})
    trained = study.run_with_kills(every).trained
    assert trained.index((1, 3)) < trained.index((4, 1))


@pytest.mark.parametrize("saves", [True, False])
def test_the_best_that_meets_a_requirement_measured_last_is_found(saves):
    def curve(params, seed, epoch):
        return bowl(params, seed, epoch) | ({"size": 1 - params["x"]} if epoch == 9 else {})

    study = asha(curve, saves=saves, require=["size < 0.5"]).run()
    allowed = [trial.params["x"] for trial in study.trials if trial.params["x"] > 0.5]
    assert leaders(study.state, 1)[0].params == {"x": min(allowed)}
    assert len(study.having("complete")) < len(study.trials)
    trained = list(study.trained)
    assert study.run().trained == trained


def test_a_requirement_that_the_rungs_see_broken_costs_no_more_epochs():
    def curve(params, seed, epoch):
        return bowl(params, seed, epoch) | {"size": 2}

    assert asha(curve, require=["size < 1"]).run().trained == asha().run().trained


def test_stacks_regroup_at_each_rung():
    study = asha(may_differ_in_stack={"x"}, trials=54, stack=18).run()
    first_stack = {
        m.number: n for n, a in enumerate(study.assignments) for m in a.trials if a.until == 1
    }
    assert Counter(first_stack.values()).most_common(1)[0][1] == 18
    later = [a for a in study.assignments if a.until > 1]
    assert max(len(a.trials) for a in later) >= 6
    assert any(len({first_stack[m.number] for m in a.trials}) > 1 for a in later)
    assert all(len({m.journal_epoch for m in a.trials}) == 1 for a in later)


def test_a_trainer_that_saves_nothing_is_stopped_instead_and_told_once():
    study = asha(noisy, saves=False).run(2)
    assert {trial.status for trial in study.trials} == {"pruned", "complete"}
    assert len(set(study.trained)) == len(study.trained) < 27 * 9 / 2
    assert_the_winner_finished(study)
    assert len(study.notices) == 1
    assert "saved no checkpoint" in study.notices[0]


@pytest.mark.parametrize("fate", ["diverged", "failed"])
def test_the_runner_up_finishes_when_the_leader_is_lost(fate):
    def curve(params, seed, epoch):
        if params["x"] == 0.3 and epoch == 2:
            return {"loss": math.nan if fate == "diverged" else 1 / 0}
        return bowl(params, seed, epoch)

    study = asha(curve, sampler="grid", trials=None, params={"x": [0.3, 0.4, 0.5]}).run()
    assert [trial.status for trial in study.trials] == [fate, "complete", "paused"]


@pytest.mark.parametrize("fate", ["diverged", "failed"])
@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("workers", [1, 6])
def test_the_runner_up_finishes_without_checkpoints_too(fate, repeats, workers):
    def curve(params, seed, epoch):
        if params["x"] == 0.3 and epoch == 8:
            return {"loss": math.nan if fate == "diverged" else 1 / 0}
        return bowl(params, seed, epoch)

    keys = {"sampler": "grid", "trials": None, "params": {"x": [0.3, 0.4, 0.5]}}
    study = asha(curve, saves=False, repeats=repeats, **keys).run(workers)
    assert_the_winner_finished(study)
    assert leaders(study.state, 1)[0].params == {"x": 0.4}
    trained = list(study.trained)
    assert study.run(workers).trained == trained


@pytest.mark.parametrize("saves", [True, False])
def test_the_runner_up_finishes_when_the_leader_fails_at_more_epochs(saves):
    def curve(params, seed, epoch):
        return 1 / 0 if params["x"] == 0.3 and epoch == 5 else bowl(params, seed, epoch)

    keys = {"sampler": "grid", "trials": None, "params": {"x": [0.3, 0.4, 0.5]}}
    study = asha(curve, saves=saves, epochs=3, **keys).run().run(epochs=9)
    assert_the_winner_finished(study)
    assert leaders(study.state, 1)[0].params == {"x": 0.4}


def test_a_rung_before_the_first_score_holds_nobody_back():
    study = asha(lambda p, s, epoch: bowl(p, s, epoch) if epoch % 3 == 0 else {"lr": 1}).run()
    assert {trial.epoch for trial in study.trials} == {3, 9}


@pytest.mark.parametrize("saves", [True, False])
def test_repeats_move_as_one(saves):
    study = asha(noisy, saves=saves, repeats=2).run().run(repeats=3)
    assert all(
        len({t.epoch for t in members}) == 1 for members in study.state.configurations.values()
    )
    assert [trial.epoch for trial in rank(study.state, 1)[0]] == [9, 9, 9]


def test_a_lucky_seed_is_not_promoted():
    def curve(params, seed, epoch):
        return {"loss": {0: [0.0, 10.0], 1: [1.0, 1.0], 2: [2.0, 2.0]}[params["x"]][seed]}

    study = asha(curve, sampler="grid", trials=None, params={"x": [0, 1, 2]}, repeats=2).run()
    assert {trial.params["x"] for trial in study.having("complete")} == {1}

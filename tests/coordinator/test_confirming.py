"""`sweep confirm`, on studies whose best score is a lucky one."""

import json

import numpy as np
import pytest
from made_studies import add_trial, begin
from scipy import stats
from support import wait_until

import sweep
from sweep.results.confirmation import Estimate, compare_all, interval_of
from sweep.search.ranking import candidates
from sweep.store.journal import Journal

# With the study's own seed, x = 2 is lucky enough to win. On any other, x = 1 is the best.
LUCK = """
metrics["loss"] += random.Random(f"{x} {trial.seed} {trial.fold}").gauss(0, 0.01)
metrics["loss"] -= 1.5 * (x == 2 and trial.seed == 0)
"""


def lucky(project, more="", **keys):
    keys = {"params": {"x": [0.5, 1, 2, 3, 4]}, "start_with": [{"x": 4}]} | keys
    project.counter(LUCK + more, **keys).run()
    assert sweep.load(project.study).best.params == {"x": 2}
    return project


def best_x(project):
    return sweep.load(project.study).best.params["x"]


def test_the_mean_on_new_seeds_decides_from_then_on(project):
    output = lucky(project).cli("confirm", "s.yaml")
    assert "The winner changed" in output and "It beats the baseline, trial 0" in output
    trained = project.trained()
    found = json.loads(project.cli("confirm", project.study, "--json"))
    assert project.trained() == trained
    assert [each["params"]["x"] for each in found["ranking"]] == [1, 0.5, 2, 4]
    assert not found["held"] and found["runner_up"]["beaten"] and found["baseline"]["beaten"]
    assert found["optimism"] == pytest.approx(1.5, abs=0.05)
    scores = project.results.query("x == 1 and seed != 0").score
    interval = stats.ttest_1samp(scores, 0).confidence_interval()
    assert len(scores) == 5 and found["ranking"][0]["interval"] == pytest.approx(interval)
    best = json.loads(project.cli("best", "s.yaml", "--json"))
    assert (best["params"], best["confirmed"]) == ({"x": 1}, pytest.approx(scores.mean()))
    assert "Nothing is left" in project.run() and best_x(project) == 1

    project.cli("confirm", "s.yaml", "--seeds", "6")
    assert len(project.trained()) == len(trained) + 4 * 3
    fewer = sweep.confirm(project.study, seeds=2, quiet=True).confirmation
    assert len(fewer.ranking[0].scores) == 6

    project.counter("metrics['loss'] += 1")
    assert "That is for `sweep run`" in project.cli("confirm", "s.yaml", expect=2)
    project.study.rename(project.root / "moved")
    assert "--dir moved" in project.cli("confirm", "moved", expect=2)


def test_a_later_leader_must_be_confirmed_and_an_edit_can_be_undone(project):
    lucky(project, 'metrics["loss"] -= 5 * (x == 1.5)').cli("confirm", "s.yaml", "--seeds", "2")
    project.sweep(params={"x": [0.5, 1, 2, 3, 4, 1.5]})
    assert "edited since" in project.cli("confirm", "s.yaml", expect=2)
    assert "has scored better since" in project.run() and best_x(project) == 1
    project.run("--epochs", "4")  # the reruns had another budget
    assert best_x(project) == 1.5
    project.run()
    assert best_x(project) == 1
    project.cli("confirm", "s.yaml", "--seeds", "2")
    assert best_x(project) == 1.5


def test_a_target_that_was_hit_by_luck_is_not_met(project):
    # On the study's own seed 0, 2 and 3 reach the target, each less well. Only 1 does on others.
    body = (
        "metrics['loss'] = {0: 0.1, 2: 0.2, 3: 0.3}.get(x, 0.4) if x == 1 or not trial.seed else 1"
    )
    keys = {"params": {"x": [0, 2, 1, 3]}, "stop": {"target": 0.5}, "workers": 1, "epochs": 1}
    project.counter(body, start_with=[{"x": x} for x in (0, 2, 1)], **keys)
    confirm = ("confirm", "s.yaml", "--top", "1", "--seeds", "2")
    assert "trial 0 reached it" in project.run()
    assert "stop.target is not met" in project.cli(*confirm)
    assert "run it again to continue" in project.cli("status", "s.yaml")
    for x in (2, 1):
        output = project.run()
        assert "reached it" in output and "has reached stop.target since" in output
        assert x in [
            each.params["x"]
            for each in sweep.confirm(
                project.study, top=1, seeds=2, quiet=True
            ).confirmation.ranking
        ]
    output = project.run()
    assert "already met" in output and "not met" not in output and best_x(project) == 1
    assert set(project.results.query("epochs > 0").x) == {0, 1, 2}


def test_it_resumes_after_a_kill_and_decides_nothing_until_it_ends(project):
    hang = "time.sleep(600 * (trial.number == 9 and epoch == 2 and once('hung')))"
    process = lucky(project, hang).start("confirm", "s.yaml")
    wait_until((project.root / "hung").exists)
    process.kill()
    process.wait()
    assert best_x(project) == 2
    assert "confirmation unfinished" in project.cli("list")
    project.cli("confirm", "s.yaml")
    assert best_x(project) == 1 and len(project.results) == 5 + 4 * 5
    assert [epoch for trial, epoch in project.trained() if trial == 9] == [1, 2, 3]


@pytest.mark.parametrize(
    "keys", [{"scheduler": "asha", "epochs": 9}, {"checkpoints": {"top": 1}}, {"folds": 2}]
)
def test_reruns_train_in_full_and_the_winner_has_a_model(project, keys):
    study = sweep.confirm(lucky(project, **keys).study, seeds=2, quiet=True)
    reruns = study.results.dropna(subset="confirms")
    assert len(reruns) == 4 * 2 * keys.get("folds", 1)
    assert set(reruns.epochs) == {keys.get("epochs", 3)}
    project.run()
    best = sweep.load(project.study).best
    assert (best.params, best.status) == ({"x": 1}, "complete")
    assert float((best.checkpoint / "total").read_text()) == best.metrics["total"]


@pytest.mark.parametrize("fault", ['metrics["loss"] = float("nan")', 'metrics["total"] = 99'])
def test_what_diverges_or_breaks_require_on_new_seeds_does_not_win(project, fault):
    lucky(project, f"if x == 1 and trial.seed: {fault}", require=["total < 50"])
    project.cli("confirm", "s.yaml", "--seeds", "2")
    assert best_x(project) == 0.5


def test_a_failed_rerun_is_an_error_and_is_tried_again(project):
    lucky(project, "assert not (x == 1 and trial.seed and once('failed'))")
    assert "1 rerun failed" in project.cli("confirm", "s.yaml", expect=1)
    assert best_x(project) == 2 and sweep.load(project.study).confirmation is None
    project.cli("confirm", "s.yaml")
    assert best_x(project) == 1


def test_the_baseline_does_not_win_because_the_leaders_keep_failing(project):
    lucky(project, "assert not (x == 2 and trial.seed)")
    arguments = ("confirm", "s.yaml", "--top", "1", "--seeds", "2")
    assert "nothing is decided" in project.cli(*arguments, expect=1)
    assert "No leader came through" in project.cli(*arguments, expect=1)
    assert best_x(project) == 2
    project.cli("confirm", "s.yaml", "--seeds", "2", expect=1)
    assert best_x(project) == 1


def test_new_seeds_decide_what_meets_require_on_the_front_too(project):
    body = "metrics['size'] = 9 * (x == (2 if trial.seed else 1))"
    keys = {"start_with": [{"x": 1}], "minimize": ["loss", "size"], "require": ["size < 5"]}
    output = lucky(project, body, **keys).cli("confirm", "s.yaml", "--seeds", "2")
    study = sweep.load(project.study)
    assert (study.best.params, study.best.metrics["size"]) == ({"x": 1}, 0)
    assert f"trial {study.best.number}, stands for it" in output
    assert {"x": 2} not in [trial.params for trial in study.pareto]


def test_the_contenders_differ_and_none_was_stopped(project):
    project.write("f.py", "def f(t):\n    return t.suggest_int('n', 1, 3)")
    project.sweep(function="f.py:f", minimize="loss", trials=12, sampler="random", workers=1).run()
    ranking = sweep.confirm(project.study, seeds=2, quiet=True).confirmation.ranking
    assert [each.params["n"] for each in ranking] == [1, 2, 3]

    project.keys = {}
    project.counter(scheduler="asha", params={"x": [1, 2, 3]})
    project.run("--fresh")
    sweep.load(project.study).stop(1)
    project.run()
    ranking = sweep.confirm(project.study, seeds=2, quiet=True).confirmation.ranking
    assert [each.params["x"] for each in ranking] == [1, 3]


def test_suggested_values_and_a_runs_flags_are_kept(project, monkeypatch):
    project.write("f.py", "def f(t):\n    return t.suggest_float('x', 0, t.suggest_int('n', 1, 9))")
    monkeypatch.chdir(project.root)
    keys = {"function": "f.py:f", "minimize": "loss", "trials": 50, "dir": "runs/s", "workers": 1}
    best = sweep.run(keys, trials=4, quiet=True).best
    assert "Every seed gave the same score" in project.cli("confirm", "runs/s", "--top", "1")
    reruns = project.results.dropna(subset="confirms")
    assert list(reruns.score) == [best.score] * 5 and len(project.results) == 9


def test_a_pbt_leader_is_rerun_with_its_ancestors_values(project):
    keys = {"scheduler": "pbt", "sampler": "random", "trials": 4, "epochs": 8, "workers": 1}
    body = "metrics['used'] = x\nmetrics['loss'] -= trial.number if not trial.seed else 0"
    project.counter(body, params={"x": {"float": [0, 4]}}, **keys).run()
    stages = sweep.load(project.study).lineage().itertuples()
    schedule = [s.x for s in stages for _ in range(s.first_epoch, s.last_epoch + 1)]
    assert len(set(schedule)) > 2

    def confirm():
        study = sweep.confirm(project.study, top=1, seeds=2, quiet=True)
        reruns = study.history[study.history.trial.isin(study.results.query("seed > 0").trial)]
        assert list(reruns.used) == schedule * 2 and study.confirmation.held
        return list(reruns.total)

    totals = confirm()
    # Back to where the first rerun paused to change its values. That checkpoint is gone by now.
    journal = project.study / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    asked = next(i for i, line in enumerate(lines) if '"confirm"' in line)
    paused = next(i for i, line in enumerate(lines) if i > asked and '"paused"' in line)
    journal.write_text("".join(lines[: paused + 1]))
    assert sweep.load(project.study).confirmation is None
    assert confirm() == totals


def test_pbt_children_with_the_same_values_from_different_epochs_both_contend():
    journal = Journal(None)
    begin(journal, trials=1, epochs=4, params={"x": [1, 2]})
    for x, parent, epoch in [(1, None, 0), (2, 0, 1), (2, 0, 2)]:
        add_trial(journal, {"x": x}, lambda params, *_: params["x"])
        journal.state.trials[-1].parent, journal.state.trials[-1].parent_epoch = parent, epoch
    assert len(candidates(journal.state, 3)) == 3


@pytest.mark.parametrize(("seeds", "shared"), [(2, 0), (5, 0), (5, 3)])
def test_intervals_cover_and_equals_are_seldom_told_apart(seeds, shared):
    """Four equal contenders, the last of which is the baseline. Seeds may be lucky for all."""
    random, rounds = np.random.default_rng(0), 1500
    covered = over_runner_up = over_baseline = 0
    for _ in range(rounds):
        rows = random.normal(size=(4, seeds)) + shared * random.normal(size=seeds)
        low, high = interval_of(rows[0].tolist())
        covered += low < 0 < high
        order = np.argsort(-rows.mean(1)).tolist()
        ranking = [
            Estimate(n, {}, 0, dict(enumerate(rows[n].tolist())), 0, None, None) for n in order
        ]
        against = compare_all(ranking, 1)
        over_runner_up += against[order[1]].beaten
        over_baseline += 3 in against and against[3].beaten
    assert covered / rounds == pytest.approx(0.95, abs=0.015)
    assert max(over_runner_up, over_baseline) / rounds < 0.055

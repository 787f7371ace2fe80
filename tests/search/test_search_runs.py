"""Schedulers on real processes and files."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from support import wait_until

import sweep

X = {"x": {"float": [0.0, 4.0]}}


def kill_after(project, epochs):
    process = project.start()
    wait_until(lambda: len(project.trained()) >= epochs or process.poll() is not None)
    process.kill()
    assert process.wait() == -9


def test_asha_survives_a_kill_and_growth(project):
    project.counter("time.sleep(0.02)", scheduler="asha", epochs=9)
    project.sweep(params={"x": list(range(-8, 10))})
    kill_after(project, 16)
    project.run()
    paused = project.results.query("status == 'paused'").set_index("trial").epochs
    project.sweep(params={"x": list(range(-8, 28))}, epochs=12).run()

    results, history = project.results, project.history
    assert set(results.status) == {"paused", "complete"}
    assert (results.epochs[paused.index] > paused).any()
    assert results.epochs[results.score.idxmin()] == 12
    # Only the epoch that each of the two workers was in at the kill can have trained twice.
    assert len(project.trained()) - results.epochs.sum() <= 2
    assert len(history) == results.epochs.sum()
    assert (history.groupby("trial").total.diff().dropna() > 0).all()
    assert len(list((project.study / "trials").iterdir())) == 36


def test_asha_stops_a_trainer_that_saves_nothing(project):
    project.counter("trial.report(metrics); continue", scheduler="asha", epochs=9)
    output = project.sweep(params={"x": [1, 2, 3, 4, 5, 6]}, workers=1).run()
    assert output.count("stops weak trials for good") == 1
    assert list(project.results.status) == ["complete"] + ["pruned"] * 5
    assert list(project.results.epochs) == [9, 1, 1, 1, 1, 1]


def test_a_pruned_study_that_is_finished_imports_no_optuna(project):
    project.counter(scheduler={"median": {"n_startup_trials": 2}}, workers=1).run()
    assert list(project.results.status) == ["complete", "complete", "pruned", "pruned"]
    script = "import sys, sweep; sweep.run('s.yaml'); sys.exit('optuna' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=project.root, check=True)


@pytest.mark.parametrize("sampler", ["auto", {"tpe": {"n_startup_trials": 3}}], ids=str)
def test_a_sampler_after_a_kill_tries_what_an_unbroken_run_does(project, sampler):
    project.counter("time.sleep(0.01)", sampler=sampler, params=X)
    project.sweep(trials=12, workers=1)
    kill_after(project, 17)
    project.run()
    project.run("--dir", "unbroken")
    assert list(sweep.load(project.root / "unbroken").results.x) == list(project.results.x)


def test_pbt_children_go_on_from_their_parents_through_a_kill(project):
    project.counter("time.sleep(0.02)", scheduler="pbt", sampler="random", params=X)
    project.sweep(trials=6, epochs=10, checkpoints={"keep": 1, "top": 1})
    kill_after(project, 20)
    project.run()
    study = sweep.load(project.study)
    assert set(Counter(study.history.epoch).values()) == {6}
    totals = study.history.set_index(["trial", "epoch"]).total
    children = study.results.dropna(subset="parent")
    assert len(children) == 4
    for number in children.trial:
        parent, child = study.lineage(number).iloc[-2:].itertuples()
        gain = totals[child.trial, child.first_epoch] - totals[parent.trial, parent.last_epoch]
        assert 0 < gain < 1
        assert json.loads((study[number].dir / "params.json").read_text()) == {"x": child.x}

    # Those that `top` left without a checkpoint cannot go on, and give way to new children.
    project.sweep(epochs=14).run()
    assert set(project.results.status) == {"complete", "pruned"}
    assert sum(project.results.epochs == 14) == 6


def test_the_engine_trains_a_child_at_its_own_rate(project):
    """With plain SGD on the whole batch, an epoch moves the weights by lr times the gradient."""
    project.sweep(
        model="logreg",
        data="digits",
        minimize="val_loss",
        scheduler={"pbt": {"interval": 1, "quantile": 0.5}},
        sampler="random",
        trials=4,
        epochs=2,
        workers=1,
        stack=4,
        params={"optimizer": "sgd", "batch_size": 1197, "lr": {"float": [0.01, 1], "log": True}},
    ).run()
    study = sweep.load(project.study)

    def weights(trial, epoch):
        return trial.weights(epoch)["output/kernel"]

    assert len(study) == 6
    for child in (study[4], study[5]):
        parent = study[child.record.parent]
        start, ratio = weights(parent, 1), child.params["lr"] / parent.params["lr"]
        assert ratio != 1
        expected = start + ratio * (weights(parent, 2) - start)
        assert weights(child, 2) == pytest.approx(expected, abs=1e-5)


def test_check_names_the_line_of_what_cannot_work(project):
    project.counter(maximize="total", scheduler="asha")
    output = project.cli("check", "s.yaml", expect=2)
    assert "s.yaml:8: scheduler: asha ranks trials by one number" in output

"""What a function returns is its score, and a loop of its own wastes no epoch."""

import json

import pytest

import sweep

RETURNS_LAST = """
import os, pathlib, signal

def train(trial):
    mean = float((trial.checkpoint / "mean").read_text()) if trial.checkpoint else 0.0
    result = 0.0
    for epoch in trial.epochs():
        loss = trial.params["x"] * epoch
        result = mean = mean + (loss - mean) / epoch
        trial.report(loss, save=lambda folder: (folder / "mean").write_text(str(mean)))
    if os.path.exists("die"):
        os.remove("die")
        os.kill(os.getpid(), signal.SIGKILL)
    return result
"""


@pytest.fixture
def means(project):
    project.write("t.py", RETURNS_LAST)
    keys = {"sampler": "grid", "epochs": 3, "workers": 1, "params": {"x": [1, 2, 3]}}
    return project.sweep(function="t.py:train", minimize="loss", **keys)


def test_it_is_the_score_and_its_model_is_the_last_checkpoint(means):
    means.run()
    best = sweep.load(means.study).best
    assert list(means.results["score"]) == list(means.results["loss"]) == [2, 4, 6]
    assert list(best.history["loss"]) == [1, 2, 3] and best.metrics == {"loss": 2}
    assert best.checkpoint.name.startswith("epoch-0003")


def test_it_follows_the_budget(means):
    for epochs, scores in [(3, [2, 4, 6]), (5, [3, 6, 9]), (1, [1, 2, 3]), (3, [2, 4, 6])]:
        means.run("--epochs", epochs)
        assert list(means.results["score"]) == scores


def test_what_is_returned_at_a_pause_is_not_final(means):
    means.sweep(scheduler="asha", epochs=9).run()
    assert sweep.load(means.study).best.score == 5
    assert sum(bool(event.get("returned")) for event in means.events("amend")) == 1


def test_a_kill_after_the_last_report_leaves_no_stale_score(means):
    means.write("die", "")
    means.run()
    assert list(means.results["score"]) == [2, 4, 6]
    assert len(means.events("epoch")) == 10


def test_a_kill_at_the_end_of_an_extension_leaves_no_report_as_the_score(means):
    means.run()
    means.write("die", "")
    means.run("--epochs", 5)
    assert list(means.results["score"]) == [3, 6, 9]


def test_trials_that_never_returned_are_not_scored_by_their_reports(means):
    means.sweep(scheduler="asha", epochs=9, params={"x": list(range(1, 10))}).run()
    means.sweep(scheduler=None, epochs=3).run()
    assert list(means.results["score"]) == list(range(2, 20, 2))


def test_trials_of_format_1_get_their_returned_scores(means):
    means.run()
    events = [e for e in means.events() if e["event"] not in ("amend", "result", "files")]
    for event in events:
        event.pop("owner", None)
    lines = [json.dumps(event, separators=(",", ":")) for event in [{"format": 1}, *events]]
    (means.study / "journal.jsonl").write_text("\n".join(lines) + "\n")
    assert sweep.load(means.study).best.score == 1
    assert "3 earlier trials had only" in means.sweep(params={"x": [1, 2, 3, 4]}).run(expect=1)
    means.run()
    assert list(means.results["score"]) == [2, 4, 6, 8]


def test_a_report_after_a_loop_of_its_own_adds_to_the_last(tmp_path):
    def train(trial):
        for epoch in range(trial.budget):
            trial.report(epoch)
        trial.report({"test": 5})
        return 7

    keys = {"function": train, "minimize": "loss", "trials": 1, "epochs": 2}
    assert sweep.run(keys, dir=tmp_path / "s", quiet=True).best.metrics == {"loss": 7, "test": 5}


def test_a_second_loop_is_refused(project):
    project.write(
        "t.py",
        """
        def train(trial):
            for fold in range(3):
                for epoch in trial.epochs():
                    trial.report(fold)
        """,
    )
    project.sweep(function="t.py:train", minimize="loss", trials=1, epochs=2)
    assert "folds" in project.run(expect=2)


def test_a_loop_that_only_reports_wastes_no_epoch_at_a_pause(tmp_path):
    def train(trial):
        done = int((trial.checkpoint / "done").read_text()) if trial.checkpoint else 0

        def save(folder):
            (folder / "done").write_text(str(epoch))

        for epoch in range(done + 1, 10):
            print("trained")
            trial.report(trial.params["x"] + 1 / epoch, save=save)

    keys = {"sampler": "grid", "scheduler": "asha", "params": {"x": list(range(9))}}
    keys |= {"function": train, "minimize": "loss", "epochs": 9, "workers": 1}
    study = sweep.run(keys, dir=tmp_path / "s", quiet=True)
    logs = "".join((trial.dir / "train.log").read_text() for trial in study)
    assert logs.count("trained") == len(study.history) == 21

"""What a function returns is its score, and a loop of its own wastes no epoch."""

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

"""Whole studies through the command line: the shipped sweeps, kills, and the docs' examples."""

import runpy
import shutil
from contextlib import closing

import lightgbm
import mlflow
import numpy as np
import pytest
import transformers
import xgboost
from sklearn.metrics import log_loss
from support import REPOSITORY

import sweep


def lightning_score(folder, code):
    model = code["Net"].load_from_checkpoint(folder / "model.ckpt")
    return (model(code["x"][1400:]).argmax(1) == code["y"][1400:]).float().mean().item()


def transformers_score(folder, code):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    predicted = model(code["tokens"][512:]).logits.argmax(1).numpy()
    return np.mean(predicted == [row["labels"] for row in code["rows"][512:]])


def xgboost_score(folder, code):
    booster = xgboost.Booster(model_file=folder / "model.ubj")
    return log_loss(code["y"][400:], booster.predict(code["validation"]))


def lightgbm_score(folder, code):
    booster = lightgbm.Booster(model_file=folder / "model.txt")
    return log_loss(code["y"][400:], booster.predict(code["x"][400:]))


SCORES = {
    "lightning_fit": lightning_score,
    "transformers_train": transformers_score,
    "xgboost_train": xgboost_score,
    "lightgbm_train": lightgbm_score,
}

# Notes each epoch that is reported, and kills the worker once, just after a report.
KILLER = """
import os, signal
from pathlib import Path

_train = train

def train(trial):
    report = trial.report

    def noting(*args, **kwargs):
        report(*args, **kwargs)
        with open("trained.txt", "a") as file:
            file.write(f"{trial.number} {trial.epoch}\\n")
        if trial.epoch == KILL_AT and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    trial.report = noting
    _train(trial)
"""


def copy_sweep(project, name, kill_at=None, keys=""):
    """Copies a shipped sweep as s.yaml, and gives the variables of its Python file."""
    shutil.copytree(REPOSITORY / "sweeps/own_code", project.root / "own_code")
    project.write("s.yaml", (REPOSITORY / f"sweeps/{name}.yaml").read_text() + keys)
    file = project.root / f"own_code/{name}.py"
    file.write_text(file.read_text() + KILLER.replace("KILL_AT", str(kill_at)))
    return runpy.run_path(str(file))


@pytest.mark.parametrize("name", SCORES)
def test_a_shipped_sweep_outlasts_a_kill_and_gives_back_the_winner(project, name):
    is_boosting = name.startswith(("xgboost", "lightgbm"))
    every = 10 if is_boosting else 1
    code = copy_sweep(project, name, 2 * every, f"checkpoints: {{every: {every}}}\n")
    project.run("--trials", 3, "--workers", 1)
    study = sweep.load(project.study)
    assert (project.root / "killed").exists()
    assert set(study.results.status) <= {"complete", "paused"}
    recorded = zip(study.history.trial, study.history.epoch, strict=True)
    assert sorted(project.trained()) == sorted(recorded)
    for trial in study.top(3):
        assert SCORES[name](trial.checkpoint, code) == pytest.approx(trial.score, rel=1e-4)


@pytest.mark.parametrize("name", ["xgboost_train", "lightgbm_train"])
def test_the_best_round_outlasts_a_kill_between_saves_and_checkpoints_top(project, name):
    code = copy_sweep(project, name, 25, "checkpoints: {top: 1}\n")
    project.run("--trials", 4, "--workers", 1)
    best = sweep.load(project.study).best
    assert (project.root / "killed").exists()
    assert SCORES[name](best.checkpoint, code) == pytest.approx(best.score, rel=1e-4)
    assert best.checkpoint.name in project.cli("best", "s.yaml", env={"COLUMNS": "300"})


def test_the_page_gives_the_best_model_and_one_run_a_trial(project, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tests" / "docs")
    from reader import PAGES, Reader

    store = f"sqlite:///{project.root}/mlflow.db"
    for name, value in {
        "MLFLOW_TRACKING_URI": store,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
    }.items():
        monkeypatch.setenv(name, value)
    client = mlflow.MlflowClient(store)
    with closing(Reader(PAGES["frameworks"], project)) as reader:
        booster = reader.follow(short=True)["booster"]
    best = sweep.load(project.root / "runs/trees").best
    assert booster.num_boosted_rounds() == best.best_epoch

    epochs = sorted(sweep.load(reader.variants[0]).results.epochs)
    runs = client.search_runs(["0"])
    logged = [client.get_metric_history(run.info.run_id, "val-rmse") for run in runs]
    assert sorted(map(len, logged)) == epochs == [1, 1, 3]
    offline = [path.stem for path in project.root.glob("wandb/offline-run-*/*.wandb")]
    assert set(offline) == {f"run-{run.info.run_name}" for run in runs}


@pytest.mark.parametrize("page", ["readme", "own_code"])
def test_the_pytorch_loop_in_the_docs_resumes_exactly(project, monkeypatch, page):
    monkeypatch.syspath_prepend(REPOSITORY / "tests" / "docs")
    from reader import PAGES, blocks

    for block in blocks(PAGES[page].read_text()):
        if block.file in ("loop.py", "loop.yaml"):
            project.write(block.file, block.text)
    for folder, epochs in [("resumed", 1), ("resumed", 3), ("unbroken", 3)]:
        project.cli("run", "loop.yaml", "--trials", 1, "--epochs", epochs, "--dir", folder)
    resumed, unbroken = (sweep.load(project.root / name).best for name in ("resumed", "unbroken"))
    assert list(resumed.history.val_accuracy) == list(unbroken.history.val_accuracy)
    assert resumed.epochs == 3 and "attempt-2" in resumed.checkpoint.name


def test_returning_the_best_figure_keeps_the_best_rounds_model(project):
    code = copy_sweep(project, "xgboost_train")
    file = project.root / "own_code/xgboost_train.py"
    text = file.read_text().replace("rounds=20)", "rounds=20).best_score")
    text = text.replace("sweep.xgboost.train(", "return sweep.xgboost.train(")
    file.write_text(text.replace("    _train(trial)", "    return _train(trial)"))
    project.run("--trials", 3, "--workers", 1)
    trials = sweep.load(project.study).top(3)
    assert any(trial.best_epoch < trial.epochs for trial in trials)
    for trial in trials:
        assert xgboost_score(trial.checkpoint, code) == pytest.approx(trial.score, rel=1e-4)


def test_under_a_pruner_a_kill_that_undoes_a_better_round_leaves_the_best_saved_one(project):
    trainer = """
        import os, signal, time
        import sweep, xgboost

        data = xgboost.DMatrix([[0], [1]], [0, 1])

        def train(trial):
            losses = {2: 1} if trial.checkpoint else {2: 1, 21: 0}

            def metric(predicted, data):
                if trial.epoch == 21 and not trial.dir.joinpath("killed").exists():
                    trial.dir.joinpath("killed").touch()
                    time.sleep(3)  # for surplus checkpoints to be removed
                    os.kill(os.getpid(), signal.SIGKILL)
                return "loss", losses.get(trial.epoch + 1, 5)

            sweep.xgboost.train(trial, {}, data, evals=[(data, "val")], custom_metric=metric)
    """
    project.write("train.py", trainer)
    keys = {"scheduler": "median", "checkpoints": {"every": 5, "keep": 1}, "params": {"x": [0]}}
    project.sweep(function="train.py:train", minimize="val-loss", epochs=30, trials=1, **keys).run()
    best = sweep.load(project.study).best
    assert xgboost.Booster(model_file=best.checkpoint / "model.ubj").num_boosted_rounds() == 2

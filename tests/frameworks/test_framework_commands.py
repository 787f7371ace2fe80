"""Unmodified scripts of the real libraries, with their default output, as commands."""

import json
import subprocess
import sys

import pytest
from trainers_support import LoneTrial, offers

LIGHTNING = """
import sys
import lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        self.log("train_loss", float(self.current_epoch), on_step=False, on_epoch=True)
        return self.layer(batch).sum()

    def validation_step(self, batch, index):
        self.log("val_loss", [0.9, 0.6, 0.2, 0.5][self.current_epoch], prog_bar=True)

    def test_step(self, batch, index):
        self.log("test_loss", 7.0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

def train(folder, epochs, callbacks=(), last=None, **keys):
    rows = torch.utils.data.DataLoader(torch.ones(8, 1), 2)
    trainer = lightning.Trainer(
        max_epochs=epochs, default_root_dir=folder, callbacks=list(callbacks), **keys
    )
    trainer.fit(net := Net(), rows, rows, ckpt_path=last)
    trainer.test(net, rows)

def resumed(folder):
    for epochs, last in [(2, None), (4, f"{folder}/last.ckpt")]:
        loggers = [CSVLogger(folder, "csv"), TensorBoardLogger(folder, "events")]
        train(folder, epochs, [ModelCheckpoint(folder, save_last=True)], last, logger=loggers)

RUNS = {
    "default": lambda folder: train(folder, 4),
    "tqdm": lambda folder: train(folder, 4, [TQDMProgressBar()], logger=False),
    "resumed": resumed,
}
"""
TRANSFORMERS = """
import json, torch, transformers

class Net(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}

def train(folder, **keys):
    rows = [{"x": torch.ones(1), "labels": torch.ones(1)}] * 32
    arguments = transformers.TrainingArguments(folder, learning_rate=0.9, **keys)
    trainer = transformers.Trainer(Net(1, 1), arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    return [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]

RUNS = {
    "epochs": lambda folder: train(folder, eval_strategy="epoch"),
    "steps": lambda folder: train(
        folder, eval_strategy="steps", logging_steps=1, report_to="tensorboard"
    ),
}
"""
BOOSTING = """
import lightgbm, numpy as np, xgboost

x = np.random.default_rng(0).normal(size=(200, 3))

def with_xgboost(folder):
    rows, seen = xgboost.DMatrix(x, x[:, 0]), {}
    xgboost.train({}, rows, 4, evals=[(rows, "train"), (rows, "valid")], evals_result=seen)
    return seen["valid"]["rmse"]

def with_lightgbm(folder):
    rows, seen = lightgbm.Dataset(x, x[:, 0]), {}
    callbacks = [lightgbm.log_evaluation(), lightgbm.record_evaluation(seen)]
    lightgbm.train({}, rows, 4, [lightgbm.Dataset(x[:50], x[:50, 0])], callbacks=callbacks)
    return seen["valid_0"]["l2"]

RUNS = {"xgboost": with_xgboost, "lightgbm": with_lightgbm}
"""
KERAS = """
import keras, numpy as np

def train(folder, verbose):
    x = np.random.default_rng(0).normal(size=(64, 3))
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callbacks = [
        keras.callbacks.CSVLogger(f"{folder}/log.csv"),
        keras.callbacks.TensorBoard(f"{folder}/events"),
        keras.callbacks.ModelCheckpoint(f"{folder}/model.keras", verbose=1),
    ]
    seen = model.fit(
        x, x[:, 0], epochs=3, validation_split=0.25, verbose=verbose, callbacks=callbacks
    )
    model.evaluate(x, x[:, 1], verbose=verbose)
    return seen.history

RUNS = {str(v): lambda folder, v=v: train(folder, v) for v in (1, 2)}
"""
# One process makes every recording of a library, since importing it is what takes the time.
RECORD = """
import json, os, pathlib
for name, run in RUNS.items():
    os.mkdir(name)
    with open(f"{name}.out", "wb") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    pathlib.Path(f"{name}.json").write_text(json.dumps(run(name)))
"""


class Recordings:
    """What a library printed and wrote in each of a script's RUNS, and what those returned."""

    def __init__(self, source, folders):
        self._folders, self._root = folders, folders.mktemp("recorded")
        subprocess.run([sys.executable, "-u", "-c", source + RECORD], cwd=self._root, check=True)

    def truth(self, name):
        return json.loads((self._root / f"{name}.json").read_text())

    def play(self, name, objective, **keys):
        script = 'cp -Rp "$0"/. "$1" && cat "$0.out"'
        command = ["sh", "-c", script, str(self._root / name), "{dir}"]
        command += ["{epochs}"] * ("epochs" in keys)
        return LoneTrial(self._folders.mktemp("trial"), command, minimize=objective, **keys).train()

    def values(self, name, objective, **keys):
        trial = self.play(name, objective, **keys)
        assert trial.status == "complete", trial.refusal or trial.error
        return list(trial.column(objective).values())

    def cured_values(self, name, objective, **keys):
        metrics = offers(self.play(name, objective, **keys).refusal)[0]
        return self.values(name, objective, metrics=metrics, **keys)


def test_lightning(tmp_path_factory):
    runs, curve = Recordings(LIGHTNING, tmp_path_factory), pytest.approx([0.9, 0.6, 0.2, 0.5])
    for keys in ({}, {"epochs": 4}):
        assert runs.cured_values("default", "val_loss", **keys) == curve
        assert runs.cured_values("tqdm", "val_loss", **keys) == curve
        for glob in ("csv/*/metrics.csv", "events/*/*"):
            trial = runs.play("resumed", "val_loss", metrics={"file": glob}, **keys)
            assert list(trial.column("val_loss").values()) == curve
            assert trial.column("train_loss") == {1: 0, 2: 1, 3: 2, 4: 3}
            assert trial.history[4]["test_loss"] == 7


def test_transformers(tmp_path_factory):
    runs = Recordings(TRANSFORMERS, tmp_path_factory)
    for name in ("epochs", "steps"):
        assert runs.values(name, "eval_loss") == pytest.approx(runs.truth(name), rel=1e-3)
    truth = runs.truth("steps")
    best_of_each = [min(truth[start : start + 4]) for start in (0, 4, 8)]
    assert runs.values("steps", "eval_loss", epochs=3) == pytest.approx(best_of_each, rel=1e-3)
    events = {"file": "**/*tfevents*"}
    assert runs.values("steps", "eval_loss", metrics=events) == pytest.approx(truth)


def test_boosting(tmp_path_factory):
    runs = Recordings(BOOSTING, tmp_path_factory)
    for name, objective in [("xgboost", "valid-rmse"), ("lightgbm", "l2")]:
        truth = pytest.approx(runs.truth(name), abs=1e-5)
        assert runs.values(name, objective, epochs=4) == truth
        assert runs.cured_values(name, objective) == truth


def test_keras(tmp_path_factory):
    runs = Recordings(KERAS, tmp_path_factory)
    for verbose, metrics in [("1", None), ("2", None), ("1", "log.csv"), ("1", "events/*/*")]:
        for objective in ("loss", "val_loss"):
            values = runs.values(
                verbose, objective, metrics=metrics and {"file": metrics}, epochs=3
            )
            assert values == pytest.approx(runs.truth(verbose)[objective], abs=1e-4)

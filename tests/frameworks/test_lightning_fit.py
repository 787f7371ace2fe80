"""sweep.lightning.fit, against the plain call."""

from argparse import Namespace
from pathlib import Path

import lightning.pytorch as pl
import pytest
import pytorch_lightning
import torch
from frameworks_support import X, Y, checkpoints, trained
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset
from trainers_support import LoneTrial

import sweep

x, y = torch.tensor(X), torch.tensor(Y)
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Net:
    """With dropout and momentum, so that a wrong resume shows."""

    def __init__(self, lr=0.1, schedule=None):
        super().__init__()
        self.save_hyperparameters(Namespace(options=Namespace(lr=lr)))
        layers = (
            torch.nn.Linear(6, 8),
            torch.nn.Tanh(),
            torch.nn.Dropout(0.1),
            torch.nn.Linear(8, 1),
        )
        self.net, self.lr, self.schedule = torch.nn.Sequential(*layers), lr, schedule

    def loss(self, x, y):
        return ((self.net(x)[:, 0] - y) ** 2).mean()

    def on_train_epoch_start(self):
        self.log("lr", self.trainer.optimizers[0].param_groups[0]["lr"])

    def training_step(self, batch, index):
        self.log("train_loss", loss := self.loss(*batch))
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(*batch))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), self.lr, momentum=0.5)
        if self.schedule is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": self.schedule(optimizer, self.trainer)}


def one_cycle(optimizer, trainer):
    rate, steps = optimizer.defaults["lr"], trainer.estimated_stepping_batches
    return {"scheduler": lr_scheduler.OneCycleLR(optimizer, rate, steps), "interval": "step"}


def cosine(optimizer, trainer):
    return lr_scheduler.CosineAnnealingLR(optimizer, trainer.max_epochs)


def plateau(optimizer, trainer):
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1, threshold=0.5)
    return {"scheduler": scheduler, "monitor": "val_loss"}


def build(package=pl, lr=0.1, schedule=None, callbacks=list, **options):
    """A Trainer, and the arguments of its `fit`. An epoch has five batches."""
    torch.manual_seed(1)
    module = type("Module", (Net, package.LightningModule), {})(lr, schedule)
    train = DataLoader(TensorDataset(x[:300], y[:300]), 60, shuffle=True)
    valid = DataLoader(TensorDataset(x[300:], y[300:]), 100)
    return package.Trainer(callbacks=callbacks(), **QUIET | options), module, train, valid


def helper(ends=None, **options):
    def train(trial):
        trainer, *arguments = build(**options | trial.params)
        sweep.lightning.fit(trial, trainer, *arguments)
        if ends is not None:
            ends.append(trainer)

    return train


def loss_of(folder):
    module = build()[1].eval()
    module.load_state_dict(torch.load(folder / "model.ckpt", weights_only=False)["state_dict"])
    return module.loss(x[300:], y[300:]).item()


def stopping():
    return [pl.callbacks.EarlyStopping("val_loss", min_delta=10, patience=4)]


OPTIONS = {
    "defaults": {},
    "pytorch_lightning": {"package": pytorch_lightning},
    "one cycle": {"schedule": one_cycle},
    "cosine": {"schedule": cosine},
    "plateau": {"schedule": plateau},
    "early stopping": {"callbacks": stopping},
    "min_epochs": {"callbacks": stopping, "min_epochs": 6},
    "max_steps": {"max_steps": 27},
    "max_steps and plateau": {"max_steps": 100, "schedule": plateau},
    "twice an epoch": {"val_check_interval": 0.2},
    "patience partway": {"val_check_interval": 3, "callbacks": stopping},
    "every other epoch": {"check_val_every_n_epoch": 2},
    "accumulation": {"accumulate_grad_batches": 2, "limit_train_batches": 3},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_a_trial_with_pauses_equals_the_plain_call(tmp_path, options):
    plain, *arguments = build(**options, max_epochs=7)
    plain.fit(*arguments)
    train = helper(ends := [], **options)
    whole = trained(tmp_path / "whole", train, minimize="val_loss", epochs=7)
    trial = trained(tmp_path / "paused", train, 1, 3, 4, minimize="val_loss", epochs=7)
    assert trial.history == whole.history
    for _ in range(2):  # the second time with nothing left to train
        assert ends[-1].global_step == plain.global_step
        torch.testing.assert_close(ends[-1].model.state_dict(), plain.model.state_dict())
        assert "val_loss" in ends[-1].callback_metrics
        assert trial.train().status == "complete"


@pytest.mark.parametrize(
    ("options", "validated"),
    [
        ({}, [1, 2, 3, 4]),
        ({"val_check_interval": 2}, [1, 2, 3, 4]),
        ({"check_val_every_n_epoch": 2}, [2, 4]),
        ({"check_val_every_n_epoch": None, "val_check_interval": 8}, [2, 4]),
        ({"max_steps": 12}, [1, 2, 3]),
    ],
)
def test_a_score_is_that_of_its_epochs_model(tmp_path, options, validated):
    trial = trained(tmp_path, helper(**options), 2, minimize="val_loss", epochs=4)
    assert list(trial.column("val_loss")) == validated
    assert list(trial.column("train_loss")) == list(trial.history)
    for epoch, score in trial.column("val_loss").items():
        assert loss_of(checkpoints(trial)[epoch]) == pytest.approx(score)


@pytest.mark.parametrize("schedule", [one_cycle, cosine])
def test_more_epochs_stretch_the_schedule(tmp_path, schedule):
    train = helper(schedule=schedule, max_epochs=3)
    whole = trained(tmp_path / "whole", train, minimize="val_loss", epochs=6)
    assert "replaces max_epochs=3" in whole.log
    trial = trained(tmp_path / "extended", train, minimize="val_loss", epochs=3).train(epochs=6)
    for epoch in (4, 5, 6):
        assert trial.history[epoch]["lr"] == pytest.approx(whole.history[epoch]["lr"])


@pytest.mark.parametrize("schedule", [None, cosine, plateau])
def test_a_rate_that_pbt_changes_outlasts_the_checkpoint(tmp_path, schedule):
    train, keys = helper(schedule=schedule), {"minimize": "val_loss", "epochs": 5}
    whole = trained(tmp_path / "whole", train, params={"lr": 0.1}, **keys)
    trial = LoneTrial(tmp_path, train, params={"lr": 0.1}, **keys).train(3)
    trial.train(params={"lr": 0.01})
    assert trial.history[4]["lr"] == pytest.approx(whole.history[4]["lr"] / 10)


@pytest.mark.parametrize("dirpath", [None, "shared"])
def test_the_trainers_own_best_model_outlasts_a_pause(tmp_path, dirpath):
    def callbacks():
        return [pl.callbacks.ModelCheckpoint(dirpath, monitor="val_loss")]

    trial = trained(
        tmp_path, helper(ends := [], callbacks=callbacks), 4, minimize="val_loss", epochs=5
    )
    home = tmp_path / dirpath if dirpath else trial.dir
    assert Path(ends[-1].checkpoint_callback.best_model_path).parents[1] == home
    valid = build()[3]
    (result,) = ends[-1].validate(dataloaders=valid, ckpt_path="best", weights_only=False)
    assert result["val_loss"] == min(trial.column("val_loss").values())


def test_a_csv_log_keeps_the_epochs_before_a_pause(tmp_path):
    def train(trial):
        sweep.lightning.fit(trial, *build(logger=pl.loggers.CSVLogger(".")))

    trained(tmp_path, train, 1, minimize="val_loss", epochs=2)
    folders = [path.parent.name for path in tmp_path.glob("lightning_logs/*/metrics.csv")]
    assert len(folders) == 2 and max(folders) == f"{min(folders)}_after_1"


def test_without_a_budget_the_trainer_has_its_own(tmp_path):
    trial = trained(tmp_path, helper(max_epochs=3), minimize="val_loss", checkpoints={"every": 9})
    assert max(trial.history) == max(checkpoints(trial)) == 3


def test_a_checkpoint_of_the_users_and_several_devices_are_refused(tmp_path):
    trial = LoneTrial(tmp_path, lambda t: sweep.lightning.fit(t, *build(), ckpt_path="last"))
    assert "load_from_checkpoint" in trial.train().refusal
    trial = LoneTrial(tmp_path / "two", helper(accelerator="cpu", devices=2))
    assert "devices=1" in trial.train().refusal

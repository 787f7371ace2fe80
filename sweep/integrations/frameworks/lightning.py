"""`sweep.lightning.fit`: a Lightning Trainer's `fit`, for one trial.

The same library is published as `lightning` and as `pytorch_lightning`, whose classes do not mix.
So this module imports neither, and uses the one that the Trainer comes from.
"""

import importlib
import inspect
import os
from pathlib import Path
from types import ModuleType
from typing import Any

from sweep.integrations.frameworks import calls
from sweep.internals.lightning import forks_ranks, set_version
from sweep.worker.trial import Trial

_PACKAGES = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}


def fit(trial: Trial, trainer: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    """`trainer.fit(module, *args, **kwargs)`, which also reports, saves, resumes and stops.

    The sweep file's `epochs` replaces `max_epochs`. Metrics are what the module logs, and a
    checkpoint's `model.ckpt` is what `load_from_checkpoint` reads.
    """
    from sweep.integrations.frameworks.lightning_reporter import MODEL, Reporter

    calls.begin(trial, "sweep.lightning.fit", one_node=None)
    lightning = _package_of(trainer)
    call = inspect.signature(lightning.Trainer.fit).bind(trainer, module, *args, **kwargs)
    if call.arguments.get("ckpt_path"):
        raise calls.refusal(
            "leave `ckpt_path` out of sweep.lightning.fit, which resumes from the trial's own "
            "checkpoint. To start from a trained model, load it with load_from_checkpoint."
        )
    _check_ranks(trial, trainer, lightning)
    if trial.nodes > 1:
        os.environ.setdefault("PL_GLOBAL_SEED", str(trial.seed))  # or every seed shuffles alike
    trainer.fit_loop.max_epochs = calls.budget(trial, "max_epochs", trainer.max_epochs)
    if trial.stopping:
        trainer.fit_loop.max_epochs = trial.epoch  # so that `fit` only loads the checkpoint
    if trial.checkpoint:
        kwargs |= {"ckpt_path": trial.checkpoint / MODEL, "weights_only": False}
    _keep_files_apart(trial, trainer, lightning)

    # Lightning runs a Checkpoint after other callbacks and the module's own hooks.
    kind = type("Reporter", (Reporter, lightning.callbacks.Checkpoint), {})
    reporter = kind(trial, lightning.callbacks.EarlyStopping)
    trainer.callbacks.append(reporter)
    try:
        trainer.fit(module, *args, **kwargs)
    finally:
        trainer.callbacks.remove(reporter)


def _package_of(trainer: Any) -> ModuleType:
    for kind in type(trainer).__mro__:
        package = _PACKAGES.get(kind.__module__.partition(".")[0])
        if package and kind.__name__ == "Trainer":
            return importlib.import_module(package)
    raise TypeError("the Trainer comes second: sweep.lightning.fit(trial, trainer, module)")


def _check_ranks(trial: Trial, trainer: Any, lightning: ModuleType) -> None:
    """The Trainer's processes must be the trial's ranks, since only those can report."""
    if trial.nodes == 1 and trainer.world_size > 1:
        raise calls.refusal(
            f"sweep.lightning.fit trains on one device, but the Trainer has {trainer.world_size}. "
            f"Give it devices=1. For DDP, also give it num_nodes=trial.nodes, and put "
            f"`nodes: {trainer.world_size}` in the sweep file."
        )
    is_ddp = isinstance(trainer.strategy, lightning.strategies.DDPStrategy)
    fits = (trainer.num_nodes, trainer.num_devices) == (trial.nodes, 1)
    if trial.nodes > 1 and not (is_ddp and fits and not forks_ranks(trainer.strategy)):
        raise calls.refusal(
            f"with `nodes: {trial.nodes}`, sweep.lightning.fit needs "
            'Trainer(strategy="ddp", devices=1, num_nodes=trial.nodes).'
        )


def _keep_files_apart(trial: Trial, trainer: Any, lightning: ModuleType) -> None:
    """Trials that start together would take the same `version_0`, and each other's models."""
    loggers = lightning.loggers
    for logger in trainer.loggers:
        is_numbered = isinstance(logger, loggers.TensorBoardLogger | loggers.CSVLogger)
        if is_numbered and not isinstance(logger.version, str):
            # A CSVLogger deletes what it finds in its folder.
            is_apart = trial.epoch and isinstance(logger, loggers.CSVLogger)
            set_version(logger, f"{trial.id}_after_{trial.epoch}" if is_apart else trial.id)
    for callback in trainer.checkpoint_callbacks:
        if not isinstance(callback, lightning.callbacks.ModelCheckpoint):
            continue
        if callback.dirpath is None:
            callback.dirpath = str(trial.dir / "lightning")
        elif not Path(callback.dirpath).is_relative_to(trial.dir.resolve()):
            callback.dirpath = f"{callback.dirpath}/{trial.id}"

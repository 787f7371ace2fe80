"""The callback that joins a Lightning run to its trial: it reports, saves, restores and stops."""

import pickle
import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sweep.integrations.frameworks.optimizers import AsBuilt, Settings
from sweep.worker.trial import Trial

MODEL = "model.ckpt"


@dataclass(frozen=True)
class _State:
    """What Lightning's own checkpoint leaves out."""

    settings: Settings
    metrics: dict[str, float]
    should_stop: bool  # early stopping may be waiting for `min_epochs`
    generators: tuple[Any, ...]


class Reporter:
    """The hooks of the callback, to be mixed with the `Checkpoint` of either Lightning package."""

    def __init__(self, trial: Trial, early_stopping: type) -> None:
        self._trial, self._early_stopping = trial, early_stopping
        self._resumed: _State | None = None
        self._file = f"fit-rank-{trial.rank}.pickle" if trial.rank else "fit.pickle"
        if trial.checkpoint:
            self._resumed = pickle.loads((trial.checkpoint / self._file).read_bytes())
        self._seen: dict[str, torch.Tensor] = {}
        self._has_validated = False  # in this epoch
        self._val_check_batch: Any = None  # the Trainer's own, while it is set aside
        self._unseen: tuple[list[Any], torch.Tensor] | None = None  # its callbacks and generator

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        # Also after those that the module's `configure_callbacks` has added.
        trainer.callbacks = [*(each for each in trainer.callbacks if each is not self), self]

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: Any) -> None:
        # No later, since Lightning shuffles its first epoch before training starts.
        self._restore_generators()

    def _restore_generators(self) -> None:
        assert self._resumed is not None
        python, numpy, cpu, gpus = self._resumed.generators
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(torch.from_numpy(cpu))
        if gpus and torch.cuda.is_available():
            torch.cuda.set_rng_state(torch.from_numpy(gpus[0]))

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
        self._as_built = AsBuilt(self._trial, trainer.optimizers, schedulers)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if self._resumed is None:
            return
        _start_a_new_epoch(trainer.fit_loop)
        if trainer.world_size > 1:
            # A loader's workers have begun on DistributedSampler's order for the first epoch.
            # This has Lightning start them again, once it has told the sampler the right one.
            trainer.fit_loop.on_iteration_done()
            self._restore_generators()
        self._restore_metrics(trainer)
        self._seen = dict(trainer.callback_metrics)
        trainer.should_stop = self._resumed.should_stop
        self._step_plateau_schedulers(trainer, module)
        if not self._resumed.settings.hold_for(self._trial):
            self._as_built.reapply(self._resumed.settings)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if _is_out_of_steps(trainer):
            trainer.should_stop = True  # which has Lightning validate the final model
        elif trainer.is_last_batch and self._has_validated and not _validates_now(trainer):
            # A validation partway through the epoch is not of the model that will be saved.
            self._val_check_batch, trainer.val_check_batch = trainer.val_check_batch, 1
            # The one that we add must use no patience, and draw no random numbers.
            self._unseen = (own := trainer.callbacks), torch.get_rng_state()
            trainer.callbacks = [each for each in own if not isinstance(each, self._early_stopping)]

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._has_validated = not trainer.sanity_checking
        self._end_added_validation(trainer)

    def _end_added_validation(self, trainer: Any) -> None:
        if self._unseen:
            (trainer.callbacks, generator), self._unseen = self._unseen, None
            torch.set_rng_state(generator)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._end_added_validation(trainer)
        if self._val_check_batch is not None:
            trainer.val_check_batch, self._val_check_batch = self._val_check_batch, None
        self._has_validated = False
        # Lightning keeps a metric through the epochs that do not log it, as the very same tensor.
        seen, self._seen = self._seen, dict(trainer.callback_metrics)
        metrics = {name: value for name, value in self._seen.items() if value is not seen.get(name)}
        last = self._is_last(trainer)
        self._trial.report(metrics, partial(self._save, trainer), last=last)
        if self._trial.stopping:
            trainer.should_stop = True
            trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        self._restore_metrics(trainer)  # for a `fit` that had nothing left to train

    def _is_last(self, trainer: Any) -> bool:
        """Whether the Trainer ends here for a reason other than the sweep file's budget."""
        epoch, step = self._trial.epoch + 1, trainer.global_step
        may_stop = epoch >= (trainer.min_epochs or 0) and step >= (trainer.min_steps or 0)
        is_own_end = self._trial.budget is None and epoch == trainer.max_epochs
        return (trainer.should_stop and may_stop) or _is_out_of_steps(trainer) or is_own_end

    def _restore_metrics(self, trainer: Any) -> None:
        for name, value in self._resumed.metrics.items() if self._resumed else ():
            trainer.callback_metrics.setdefault(name, torch.tensor(value))

    def _step_plateau_schedulers(self, trainer: Any, module: Any) -> None:
        """Lightning steps these after an epoch's last hook, so its checkpoints lack that step."""
        for config in trainer.lr_scheduler_configs if module.automatic_optimization else ():
            is_due = config.interval == "epoch" and self._trial.epoch % config.frequency == 0
            value = trainer.callback_metrics.get(config.monitor)
            if config.reduce_on_plateau and is_due and value is not None:
                module.lr_scheduler_step(config.scheduler, value)

    def _save(self, trainer: Any, folder: Path) -> None:
        trainer.save_checkpoint(folder / MODEL, weights_only=False)
        gpus = [torch.cuda.get_rng_state().numpy()] if torch.cuda.is_initialized() else []
        generators = (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy(), gpus)
        metrics = {name: float(value) for name, value in self._seen.items()}
        state = _State(self._as_built.settings, metrics, trainer.should_stop, generators)
        (folder / self._file).write_bytes(pickle.dumps(state))


def _validates_now(trainer: Any) -> bool:
    """Whether `val_check_interval` falls on the batch that has just been trained."""
    loop = trainer.fit_loop.epoch_loop
    batches = 1 + (loop.batch_idx if trainer.check_val_every_n_epoch else loop.total_batch_idx)
    return bool(trainer.val_check_batch) and batches % trainer.val_check_batch == 0


def _is_out_of_steps(trainer: Any) -> bool:
    return 0 <= trainer.max_steps <= trainer.global_step


def _start_a_new_epoch(loop: Any) -> None:
    """With `max_steps`, Lightning would go back into the saved epoch, and count it again."""
    if loop.restarting:
        max_steps, loop.epoch_loop.max_steps = loop.max_steps, -1
        loop.restarting = False
        loop.reset()
        loop.epoch_loop.max_steps = max_steps

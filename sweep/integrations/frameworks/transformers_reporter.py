"""The callback that joins a Transformers run to its trial: it reports, saves, restores and stops.

The Trainer writes its checkpoints into an `output_dir` of this attempt's own. `on_save` is the one
hook that follows all that an evaluation does, so an epoch is reported there, and its files move to
the trial's checkpoint.
"""

import pickle
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer import OPTIMIZER_NAME, SCHEDULER_NAME

from sweep.integrations.frameworks.optimizers import AsBuilt, Settings
from sweep.worker.trial import Trial

_SETTINGS = "settings.pickle"
_BEST = "best"  # for `load_best_model_at_end`: the model that it would load, if an earlier one
_NOT_METRICS = ("epoch", "step")
_copy_model = partial(shutil.copytree, ignore=shutil.ignore_patterns(OPTIMIZER_NAME, _BEST))


class NothingLeft(Exception):
    """Leaves `Trainer.train` once it has loaded a trial that must train no further."""


class Reporter(transformers.TrainerCallback):
    """Reports the epochs of `trainer` to `trial`.

    An epoch has `epoch_steps` steps, or is a pass over the data if that is None.
    """

    def __init__(
        self, trial: Trial, trainer: Any, epoch_steps: int | None, ignore_keys: list[str] | None
    ) -> None:
        self._trial, self._trainer, self._ignore_keys = trial, trainer, ignore_keys
        self._output, self._epoch_steps = Path(trainer.args.output_dir), epoch_steps
        self._best = self._output / "checkpoint_best"
        self._keeps_best = trainer.args.load_best_model_at_end
        self._has_nothing_left = trial.stopping
        self._resumed: Settings | None = None
        if trial.checkpoint:
            self._resumed = pickle.loads((trial.checkpoint / _SETTINGS).read_bytes())
        self._evaluated_at = self._reported_at = self._ends_at = 0  # steps

    def folder_to_resume(self) -> Path | None:
        """The checkpoint that the Trainer should load."""
        checkpoint = self._trial.checkpoint
        if checkpoint is None or self._resumed is None:
            return None
        if self._has_nothing_left:
            return Path(self.saved_best() or checkpoint)
        if self._resumed.hold_for(self._trial):
            return checkpoint
        # Without the optimizer, which is loaded once its new settings have been noted.
        return _copy_model(checkpoint, self._output / "checkpoint_start")

    def saved_best(self) -> str | None:
        """The folder of the model that `load_best_model_at_end` loads, if that is set."""
        if not (self._keeps_best and (checkpoint := self._trial.checkpoint)):
            return None
        return str(checkpoint / _BEST if (checkpoint / _BEST).exists() else checkpoint)

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._has_nothing_left:
            raise NothingLeft
        self._reported_at = state.global_step
        if best := self.saved_best():
            state.best_model_checkpoint = str(_copy_model(best, self._best))
        self._settle_optimizer(parts["optimizer"], parts["lr_scheduler"])

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        has_own_limit = args.max_steps > 0 and self._epoch_steps is None
        if state.global_step >= state.max_steps and self._trial.budget and not has_own_limit:
            control.should_training_stop = False  # the end of a budget, which a later run may raise
        control.should_save = self._keeps_best and control.should_evaluate
        is_due = self._epoch_steps and state.global_step % self._epoch_steps == 0
        if is_due or control.should_training_stop:
            self._end_epoch(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_save = False
        if self._epoch_steps is None or control.should_training_stop:
            self._end_epoch(state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._evaluated_at = state.global_step

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        written = self._output / f"checkpoint-{state.global_step}"
        if self._keeps_best:
            if state.best_global_step == state.global_step:
                shutil.rmtree(self._best, ignore_errors=True)
                _copy_model(written, self._best)
            state.best_model_checkpoint = state.best_global_step and str(self._best)
        if self._ends_at == state.global_step > self._reported_at:
            self._reported_at = state.global_step
            if self._trainer.eval_dataset is not None and self._evaluated_at != state.global_step:
                self._evaluate_unseen()
            save = partial(self._save, written, state)
            self._trial.report(_metrics(state), save, last=control.should_training_stop)
            control.should_training_stop = self._trial.stopping
        shutil.rmtree(written)

    def _end_epoch(self, state: Any, control: Any) -> None:
        """Has the Trainer log and save, with any evaluation of its own between."""
        if state.global_step == self._reported_at:
            control.should_evaluate = False
            return
        self._ends_at = state.global_step
        control.should_log = control.should_save = True

    def _evaluate_unseen(self) -> None:
        """An evaluation that we add must use no patience, and draw no random numbers."""
        handler, stopping = self._trainer.callback_handler, transformers.EarlyStoppingCallback
        own = handler.callbacks
        handler.callbacks = [each for each in own if not isinstance(each, stopping)]
        try:
            with torch.random.fork_rng(devices=[]):
                self._trainer.evaluate(ignore_keys=self._ignore_keys)
        finally:
            handler.callbacks = own

    def _settle_optimizer(self, optimizer: Any, scheduler: Any) -> None:
        checkpoint = self._trial.checkpoint
        if self._resumed and self._resumed.hold_for(self._trial):
            self._settings = self._resumed
            return
        as_built = AsBuilt(self._trial, [optimizer], [scheduler])
        self._settings = as_built.settings
        if self._resumed and checkpoint:
            optimizer.load_state_dict(torch.load(checkpoint / OPTIMIZER_NAME, map_location="cpu"))
            scheduler.load_state_dict(torch.load(checkpoint / SCHEDULER_NAME))
            as_built.reapply(self._resumed)

    def _save(self, written: Path, state: Any, folder: Path) -> None:
        for path in list(written.iterdir()):
            path.rename(folder / path.name)
        if self._keeps_best and state.best_global_step not in (None, state.global_step):
            _copy_model(self._best, folder / _BEST)
        (folder / _SETTINGS).write_bytes(pickle.dumps(self._settings))


def _metrics(state: Any) -> dict[str, float]:
    """The numbers that the Trainer has logged at its present step."""
    return {
        name: value
        for row in state.log_history
        if row["step"] == state.global_step
        for name, value in row.items()
        if isinstance(value, int | float) and name not in _NOT_METRICS
    }

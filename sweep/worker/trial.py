"""The trial as its trainer sees it: the one place that records an epoch, saves and stops."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep.errors import RefusedError
from sweep.protocol import (
    Amended,
    AssignedTrial,
    Assignment,
    Ended,
    Ending,
    Noted,
    Progress,
    Report,
    Restarted,
    Status,
)
from sweep.spec.names import digest
from sweep.spec.objective import UNSCORED
from sweep.spec.values import nested
from sweep.store.checkpoints import Attempt, Save, list_checkpoints
from sweep.store.history import has_diverged
from sweep.store.resume import ResumePoint, resume_point_before
from sweep.worker.channel import Channel, Clock
from sweep.worker.metrics import as_epoch, as_metrics
from sweep.worker.saver import Saver
from sweep.worker.setup import Setup
from sweep.worker.suggesting import Suggesting


class Stopped(BaseException):
    """Unwinds a trainer that reports, and does not heed `stopping`, when it must stop."""


class NotResumed(BaseException):
    """Unwinds a trainer that went on from an epoch without looking at its checkpoint."""


class StaleResult(BaseException):
    """A function resumed past its last epoch, so it returned values that no epoch has set."""


class Trial(Suggesting):
    """One configuration with one seed and fold, as it is handed to a trainer.

        def train(trial):
            model = load(trial.checkpoint) if trial.checkpoint else build(**trial.params)
            for epoch in trial.epochs():
                trial.report({"val_loss": model.train_one_epoch()}, save=model.save)

    Attributes:
        seed: The seed for whatever is random in training.
        fold: Which of the sweep file's `folds` to validate on, from 0. None if it has none.
        rank, nodes: This process's number from 0, the chief, and how many train the trial.
        number: The trial's number in its study, from 0.
        id: Text that stays the same across resumes and differs between studies, for a logger's run.
        dir: The trial's folder.
        epoch: How many epochs are done.
        until: The epoch at which this attempt ends: the budget, or a scheduler's next rung.
    """

    def __init__(
        self,
        setup: Setup,
        assignment: Assignment,
        assigned: AssignedTrial,
        start: ResumePoint,
        attempt: Attempt,
        channel: Channel,
        clock: Clock,
    ) -> None:
        self._spec, self._paths = setup.spec, setup.paths.trial(assigned.name)
        self._assigned, self._origin = assigned, setup.runs[:1]
        self.given, self._asked = copy.deepcopy(assigned.params), set()
        self.seed, self.number, self.dir = assigned.seed, assigned.number, self._paths.root
        self.fold, self.rank, self.nodes = assigned.fold, setup.rank, setup.spec.nodes
        self._attempt, self._channel, self._clock = attempt, channel, clock
        self.until, self._asks_every_epoch = assignment.until, assignment.asks_every_epoch
        self._budget, self._objectives = self._spec.epochs, self._spec.objective_names
        self._reported_at = clock.read()
        self._restart: Restarted | None = None  # to send once training has really begun again
        self._begin_at(start)

    def _begin_at(self, start: ResumePoint) -> None:
        self._saver = Saver(self._attempt, self._spec.checkpoints, start)
        self.epoch, self.step = start.position
        self._reported = self._began_at = self.epoch
        self._yielded: int | None = None
        self.user_attrs, self._counts_steps = {}, False
        self._has_looped = self._has_read_budget = self._must_look = False
        self._heeds_stopping, self.has_helper = True, False
        self._outcome: Status | None = None  # the status that it stops with
        self._told = False  # whether the trainer has learnt of the outcome
        manifest = (start.checkpoint and start.checkpoint.manifest()) or {}
        self._last = manifest.get("last", False)
        self._latest = Report(*manifest["reports"][-1]).metrics if manifest.get("reports") else {}
        kept = start.missed[0].epoch - 1 if start.missed else self.epoch
        self._best = max(
            [standing for epoch, standing in self._assigned.records if epoch <= kept]
            + [self._spec.standing(report.metrics) for report in start.missed],
            default=UNSCORED,
        )
        self._best_merit = self._best[1]  # of any epoch, whether or not it meets `require`
        self._stop_if_done()

    @property
    def id(self) -> str:
        return digest(
            f"{self._origin} {self._assigned.first_name or self._assigned.name}".encode()
        )[:16]

    @property
    def config(self) -> dict[str, Any]:
        """A copy of `params`, nested by their dots: `config["optimizer"]["lr"]`."""
        return nested(self.params)

    @property
    def checkpoint(self) -> Path | None:
        """The folder that the latest `save` filled, or None. Load it, to go on from there."""
        self._must_look = False
        return self._saver.folder

    @property
    def budget(self) -> int | None:
        """The sweep file's `epochs`."""
        self._has_read_budget = True
        return self._budget

    @property
    def stopping(self) -> bool:
        """Whether this trial must train no further for now."""
        self._heeds_stopping = True
        if self._outcome is None and self._saver.epoch == self._reported and self._channel.halted:
            self._told = True
            return True
        self._told |= self._outcome is not None
        return self._outcome is not None

    def epochs(self) -> Iterator[int]:
        """The epochs still to train, counted from 1. Ends early when the trial must stop."""
        if self._budget is None:
            raise RefusedError("trial.epochs() needs a budget. Add `epochs: 10`, say.", ())
        if self._has_looped:
            raise RefusedError(
                "the trainer loops over trial.epochs() twice, but a trial has one budget, so the "
                "second loop would train nothing. For cross-validation, put `folds: 5` in the "
                "sweep file, and train only the fold that trial.fold names.",
                ("function",),
            )
        self._has_looped = True
        while not self.stopping:
            self._yielded = self.epoch + 1
            yield self._yielded
            self.epoch = self._yielded
            if self.epoch >= self._budget and self._outcome is None:
                return

    def report(
        self,
        metrics: Mapping[str, Any] | float | None = None,
        save: Save | int | None = None,
        *,
        epoch: int | None = None,
        last: bool = False,
        value: float | None = None,
        step: int | None = None,
    ) -> None:
        """Records an epoch. After the last epoch, it adds new metrics to that epoch's.

        Args:
            metrics: The epoch's figures by name. A lone number is the objective.
            save: Called with an empty folder to fill, whenever a checkpoint is due.
            epoch: The epoch's number from 1, for a loop that counts for itself and skips some.
            last: Ends the trial for good, as early stopping does.
            value, step: Optuna's form, `report(value, step)`, whose step 0 is epoch 1.
        """
        if isinstance(save, str | Path):
            raise TypeError("save must be a function, which is called with a folder to write in")
        if save is not None and not callable(save):
            save, step = None, save
        if step is not None:
            # The objective owns its loop, and its result is yet to come, so no budget ends it.
            epoch, self._counts_steps, self._heeds_stopping = as_epoch(step + 1), True, True
            if epoch <= self._reported:
                return self.log(f"sweep: ignored step {step}, which is not after the one before.")
        self._report(value if metrics is None else metrics, save, epoch, bool(last))

    def _report(self, metrics: Any, save: Save | None, epoch: int | None, last: bool) -> None:
        if metrics is None:
            raise TypeError("report needs a number, or a mapping of metrics")
        if self._outcome == "complete":
            is_extra = isinstance(metrics, Mapping) and metrics.keys().isdisjoint(self._objectives)
            if self._has_looped or (is_extra and not epoch):
                return self._add_to_latest(metrics)
            self.log(f"sweep: stopped at a report after the last epoch, {self.epoch}.")
        if self._outcome is not None:
            self._told = True
            self._check_resumed()
            raise Stopped
        values, epoch = as_metrics(metrics, self._objectives[0]), self._number_of(epoch)
        self._vouch()
        if epoch <= self._reported:
            raise ValueError(f"epoch {epoch} is already reported: put its metrics in one report")
        self.epoch, self.step, self._last = epoch, 0, last
        self._reported, self._latest = epoch, values
        report = Report(epoch, self._lap(), values)
        if has_diverged(values, self._objectives):
            self._stop("diverged")
            self._channel.send(Progress(self.number, report, saved=False, waiting=False))
            return
        standing, saver = self._spec.standing(values), self._saver
        is_best = self._spec.score == "best" and standing > self._best
        self._best = max(self._best, standing)
        self._best_merit = max(self._best_merit, standing[1])
        saver.note(report, is_best)
        at_end = last or (self.until is not None and epoch >= self.until)
        halted, surplus = self._channel.halted, []
        may_be_scored = self.until is None and self._spec.score == "last"
        if save and (at_end or halted or saver.is_due(epoch, may_be_scored)):
            surplus = saver.save_epoch(save, epoch, last)
            if standing[0] == UNSCORED[0] and self._spec.require:
                surplus = []  # `amend` may yet add what `require` needs, and make any the best
        # With nothing saved a trial cannot pause at a rung, so it asks whether to go on.
        waiting = not (last or halted or self._is_budget_spent()) and (
            self.number in self._channel.stopped
            or (self._saver.epoch < epoch if at_end else self._asks_every_epoch)
        )
        saved = self._saver.epoch == epoch
        tell = (
            self._channel.hold
            if self._saver.save_at and not (saved or waiting)
            else self._channel.send
        )
        tell(Progress(self.number, report, saved, waiting, bool(surplus)))
        if waiting or surplus:
            verdict = self._channel.verdict()
            self.until = verdict.until if waiting else self.until
            for folder in surplus:
                shutil.rmtree(folder, ignore_errors=True)
            if not verdict.go_on:
                self._stop("pruned")
                if save:
                    self.save_now(save)
        self._stop_if_done()
        if halted:
            self._stop("interrupted")
        if self._outcome in ("paused", "pruned") and not self._heeds_stopping:
            self._told = True
            raise Stopped  # now, or its loop would train one more epoch for nothing

    def should_prune(self) -> bool:
        """Whether the scheduler has stopped this trial for good, as in Optuna."""
        return self._outcome in ("pruned", "diverged")

    def amend(self, metrics: Mapping[str, Any]) -> None:
        """Adds `metrics` to those of the latest report, or corrects them."""
        self._amend(as_metrics(metrics, self._objectives[0]))

    def save_partway(self, step: int, save: Save) -> None:
        """Saves `step` steps into an epoch, if a timed checkpoint is due or the run is ending."""
        halted = self._channel.halted
        if self._outcome is None and (halted or self._saver.is_overdue):
            self._vouch()
            self._saver.save(save, self.epoch, step, self._last)
            if halted:
                self._stop("interrupted")

    def log(self, text: str) -> None:
        """Adds the line `text` to train.log. A log that cannot be written never costs the trial."""
        with suppress(OSError), self._paths.log.open("ab", buffering=0) as file:
            file.write(f"{text}\n".encode(errors="backslashreplace"))

    # The rest is for the trainers that sweep ships, and for the worker.

    @property
    def log_file(self) -> Path:
        """train.log, or this rank's own."""
        return self._paths.log

    @property
    def has_outcome(self) -> bool:
        """Whether this attempt has trained all that it will."""
        return self._outcome is not None

    @property
    def has_finished_before(self) -> bool:
        """Whether an earlier attempt ended by itself, at the budget or at a rung."""
        return bool(self._assigned.finished)

    @property
    def was_interrupted(self) -> bool:
        """Whether the attempt before this one was cut off, rather than ending by itself."""
        return self._assigned.finished != self._assigned.journal_attempt

    def note(self, text: str) -> None:
        """Logs `text`, and shows it in the terminal, once however many trials note it."""
        self.log(text)
        self._channel.send(Noted((text,)))

    def save_now(self, save: Save) -> None:
        """Saves the latest epoch if it has no checkpoint, for training that ends unannounced."""
        if self._saver.epoch < self._reported and self._outcome != "diverged":
            self._saver.save_epoch(save, self.epoch, self._last)

    def save_sparingly(self, save_at: Callable[[Path, int], Any]) -> None:
        """For a trainer of short epochs that can still save an earlier one: `save_at(folder, 7)`.

        The best epoch's checkpoint then waits for the next that is due, and so do the reports.
        Unless the sweep file sets `checkpoints.every`, that is when saving costs little in all.
        """
        self._saver.save_at = save_at

    def check_files(self) -> None:
        """Ends the run if one of the files that a program reads from the disk has changed."""
        self._channel.observer.look_at_watched()
        self._channel.confirm_files()

    @property
    def has_only_resumed(self) -> bool:
        """Whether it went on from an unfinished attempt's checkpoint, and has trained nothing."""
        is_open = self._outcome in (None, "complete") and not self._channel.halted
        return 0 < self._began_at == self.epoch and is_open and self.epoch != self._assigned.extends

    def hand_to_function(self) -> None:
        """Assumes nothing of the trainer: that it loads its checkpoint, or heeds `stopping`."""
        self._channel.observer.has_read_trial_files()  # what was read so far was not its doing
        self._must_look, self._heeds_stopping = self._saver.folder is not None, False

    def repeat_last_epoch(self) -> None:
        """Goes back to the checkpoint before the one that it resumed from."""
        start = resume_point_before(self._paths, self.epoch, self._assigned.void)
        reason = "its last epoch had to train again, for the function to return a score"
        self._restart = Restarted(self.number, reason, start.position[0])
        self.given = copy.deepcopy(self._assigned.params)
        self._begin_at(start)

    def start_again(self, reason: str) -> None:
        """Goes back to before the first epoch. What was trained stands until the next report."""
        self.log(f"sweep: starting again from epoch 1: {reason}.")
        if self._assigned.journal_attempt:
            self._attempt.keep_own_files(self._assigned.journal_attempt)
        for checkpoint in list_checkpoints(self._paths):
            if checkpoint.attempt == self._assigned.attempt:  # their names will be needed again
                checkpoint.remove()
        self._restart = Restarted(self.number, reason)
        self.given = copy.deepcopy(self._assigned.params)
        self._begin_at(ResumePoint(None, [], []))

    def prune(self) -> None:
        """Ends the trial for good, since its function raised `optuna.TrialPruned`."""
        self._vouch()
        if self._outcome != "diverged":
            self._outcome = "pruned"

    def accept(self, returned: Any) -> None:
        """Takes what a function returned. An objective in it is the trial's score."""
        if self._told and self._outcome != "complete":
            return
        self._vouch()
        names = [objective.metric for objective in self._spec.as_written]
        if isinstance(returned, tuple | list) and (self._counts_steps or not self._reported):
            if len(returned) != len(names):
                raise RefusedError(
                    f"it returned {len(returned)} values, but the objectives are "
                    f"{', '.join(names)}. Name one for each, in the same order.",
                    ("function",),
                )
            returned = dict(zip(names, returned, strict=True))
        is_unreported = not self._reported or self.epoch > self._reported
        is_result = isinstance(returned, Mapping) or hasattr(returned, "__float__")
        if returned is None or not (is_unreported or is_result):
            return
        values, has_reports = as_metrics(returned, self._objectives[0]), bool(self._reported)
        values = as_metrics(self._required_attrs() | values, self._objectives[0])
        if self._is_recalled(values):
            del values[self._objectives[0]]
        is_score = not values.keys().isdisjoint(self._objectives)
        if is_score and self.has_only_resumed:
            raise StaleResult
        if is_unreported:
            # A function that reads the budget and gives one result has spent it all.
            spent = self._budget if self._has_read_budget and not self._has_looped else None
            self._yielded, self._heeds_stopping, epoch = None, True, self.epoch or spent
            self.report(values, epoch=epoch or 1, last=not epoch)
        if not is_score:
            self._add_to_latest(values)
        elif has_reports and self.epoch > self._began_at and self._outcome != "pruned":
            self._amend(values, returned=True)

    def ended(self, status: Ending | None = None, error: str | None = None) -> Ended:
        """How the attempt ended. `status` and `error` are given when the trainer raised."""
        self._channel.flush()
        outcome = self._outcome
        if outcome == "interrupted" and not self._told:
            outcome = None  # it reached its own end regardless
        if outcome in ("diverged", "pruned"):
            status, error = outcome, None
        status = status or outcome or ("interrupted" if self._told else "complete")
        early = status == "complete" and (self._last or not self._is_budget_spent())
        ended = Ended(self.number, status, self._lap(), self._saver.epoch, early, error)
        return ended._replace(read=self._declared_and_read())

    def _number_of(self, epoch: int | None) -> int:
        """The epoch that is being reported, which the trainer may have given."""
        return (self._yielded or self.epoch + 1) if epoch is None else as_epoch(epoch)

    def _vouch(self) -> None:
        """Makes sure that what is about to be recorded comes of the right state and files."""
        if self._must_look:
            self._check_resumed()
        self._channel.confirm_files()
        if self._restart:
            self._channel.send(self._restart)
            self._restart = None

    def _check_resumed(self) -> None:
        # A trainer may also find its state by itself, in the trial's folder.
        if self._must_look and not self._channel.observer.has_read_trial_files():
            raise NotResumed
        self._must_look = False

    def _add_to_latest(self, metrics: Any) -> None:
        values = as_metrics(metrics, self._objectives[0])
        self._amend({name: values[name] for name in values if name not in self._latest})

    def _amend(self, values: dict[str, float], returned: bool = False) -> None:
        self._vouch()
        self._latest.update(values)
        self._channel.send(Amended(self.number, values, returned))
        if has_diverged(values, self._objectives):
            self._outcome = "diverged"

    def _is_recalled(self, values: dict[str, float]) -> bool:
        """Whether `values` repeat a helper's best report, whose model is not the last one."""
        is_ranked_by_best = self._spec.score == "best" and len(self._objectives) == 1
        merit = self._spec.standing(values)[1]
        is_best = merit in (self._best[1], self._best_merit) and merit > UNSCORED[1]
        return self.has_helper and is_ranked_by_best and is_best

    def _lap(self) -> float:
        before, self._reported_at = self._reported_at, self._clock.read()
        return round(self._reported_at - before, 6)

    def _is_budget_spent(self) -> bool:
        return self._budget is not None and self.epoch >= self._budget

    def _stop_if_done(self) -> None:
        if self._counts_steps and self._is_budget_spent() and not self._last:
            return
        if self._last or self._is_budget_spent():
            self._stop("complete")
        elif self.until is not None and self.epoch >= self.until:
            self._stop("paused")

    def _stop(self, outcome: Status) -> None:
        self._outcome = self._outcome or outcome

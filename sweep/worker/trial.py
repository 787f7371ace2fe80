"""The trial as its trainer sees it: the one place that records an epoch, saves and stops."""

import copy
import time
from collections.abc import Iterator, Mapping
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
    Halt,
    Link,
    Progress,
    Report,
    Status,
    Verdict,
)
from sweep.spec.objective import WORST
from sweep.spec.space import Params
from sweep.store.checkpoints import Attempt, Save
from sweep.store.history import has_diverged
from sweep.store.resume import ResumePoint
from sweep.worker.setup import Setup


class Stopped(BaseException):
    """Unwinds a trainer that reports after it was told to stop."""


class Channel:
    """A worker's talk with the coordinator during an assignment."""

    def __init__(self, link: Link) -> None:
        self.send = link.send
        self._link = link
        self._halted = False

    @property
    def halted(self) -> bool:
        if not self._halted and self._link.poll():
            self._halted = isinstance(self._link.recv(), Halt)
        return self._halted

    def verdict(self) -> Verdict:
        while isinstance(message := self._link.recv(), Halt):
            self._halted = True
        assert isinstance(message, Verdict)
        return message


class Clock:
    """Training time. The members of a stack share it out."""

    def __init__(self, members: int) -> None:
        self._members = members
        self._share = 0.0
        self._read_at = time.perf_counter()

    def read(self) -> float:
        now = time.perf_counter()
        self._share += (now - self._read_at) / self._members
        self._read_at = now
        return self._share


class Trial:
    """One set of parameters with one seed.

    `checkpoint` is the folder that the latest `save` filled, or None. `epoch` counts the epochs
    that are done, and `budget` is the sweep file's `epochs`. `until` is the epoch at which
    this stretch of training ends: the budget, or a scheduler's next rung.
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
        self.params: Params = copy.deepcopy(assigned.params)
        self.seed, self.number, self.dir = assigned.seed, assigned.number, self._paths.root
        self.checkpoint: Path | None = start.checkpoint.path if start.checkpoint else None
        self.epoch, self.step = start.position
        self.budget = self._spec.epochs

        self._attempt, self._channel, self._clock = attempt, channel, clock
        self.until, self._asks_every_epoch = assignment.until, assignment.asks_every_epoch
        self._objectives = [objective.metric for objective in self._spec.objectives]
        self._reported = self._saved = self.epoch
        self._unsaved: list[Report] = []
        self._reported_at, self._saved_at = clock.read(), time.monotonic()
        self._yielded: int | None = None
        self._has_looped = False
        self._outcome: Status | None = None  # the status that it stops with
        self._told = False  # whether the trainer has learnt of the outcome
        manifest = (start.checkpoint and start.checkpoint.manifest()) or {}
        self._last = manifest.get("last", False)
        self._latest = Report(*manifest["reports"][-1]).metrics if manifest.get("reports") else {}
        kept = start.missed[0].epoch - 1 if start.missed else self.epoch
        self._best = max(
            [value for epoch, value in assigned.records if epoch <= kept]
            + [self._merit(report.metrics) for report in start.missed],
            default=WORST,
        )
        self._stop_if_done()

    @property
    def stopping(self) -> bool:
        """Whether this trial must train no further for now."""
        if self._outcome is None and self._channel.halted and self._saved == self._reported:
            self._told = True
            return True
        self._told |= self._outcome is not None
        return self._outcome is not None

    def epochs(self) -> Iterator[int]:
        """The epochs still to train, counted from 1. Ends early when the trial must stop."""
        if self.budget is None:
            raise RefusedError("trial.epochs() needs a budget. Add `epochs: 10`, say.", ())
        self._has_looped = True
        while not self.stopping:
            self._yielded = self.epoch + 1
            yield self._yielded
            self.epoch = self._yielded
            if self.epoch >= self.budget and self._outcome is None:
                return

    def report(
        self,
        metrics: Mapping[str, Any] | float,
        save: Save | None = None,
        *,
        epoch: int | None = None,
        last: bool = False,
    ) -> None:
        """Records an epoch, and calls `save(folder)` if a checkpoint is due.

        A lone number is the objective. `epoch` is for a loop that counts for itself and skips some.
        `last` ends the trial for good, as early stopping does. After the last of `epochs()`, a
        report adds its new metrics to that epoch's.
        """
        if self._outcome == "complete" and self._has_looped:
            return self._add_to_latest(metrics)
        if self._outcome is not None:
            self._told = True
            raise Stopped
        values, last = self._numbers(metrics), bool(last)
        epoch = (self._yielded or self.epoch + 1) if epoch is None else _epoch_number(epoch)
        if epoch <= self._reported:
            raise ValueError(f"epoch {epoch} is already reported: put its metrics in one report")
        self.epoch, self.step, self._last = epoch, 0, last
        self._reported, self._latest = epoch, values
        report = Report(epoch, self._lap(), values)
        self._unsaved.append(report)
        if has_diverged(values, self._objectives):
            self._stop("diverged")
            self._channel.send(Progress(self.number, report, saved=False, waiting=False))
            return

        is_best = self._spec.score == "best" and self._merit(values) > self._best
        self._best = max(self._best, self._merit(values))
        at_end = last or (self.until is not None and epoch >= self.until)
        halted = self._channel.halted
        if save and (is_best or at_end or halted or self._is_due()):
            self._save(save)
        # With nothing saved a trial cannot pause at a rung, so it asks whether to go on.
        waiting = not (last or halted or self._is_budget_spent()) and (
            self._saved < epoch if at_end else self._asks_every_epoch
        )
        self._channel.send(Progress(self.number, report, self._saved == epoch, waiting))
        if waiting:
            go_on, self.until = self._channel.verdict()
            if not go_on:
                self._stop("pruned")
                if save and self._saved < epoch:
                    self._save(save)
        self._stop_if_done()
        if halted:
            self._stop("interrupted")

    def amend(self, metrics: Mapping[str, Any]) -> None:
        """Adds to the metrics of the latest report, or corrects them."""
        values = self._numbers(metrics)
        self._latest.update(values)
        self._channel.send(Amended(self.number, values))
        if has_diverged(values, self._objectives):
            self._outcome = "diverged"

    def save_partway(self, step: int, save: Save) -> None:
        """Saves `step` steps into an epoch, if a timed checkpoint is due or the run is ending."""
        halted = self._channel.halted
        if self._outcome is None and (halted or self._is_time_due()):
            self._save(save, step)
            if halted:
                self._stop("interrupted")

    def log(self, text: str) -> None:
        """Adds a line to train.log. A log that cannot be written never costs the trial."""
        with suppress(OSError), self._paths.log.open("ab", buffering=0) as file:
            file.write(f"{text}\n".encode(errors="backslashreplace"))

    def accept(self, returned: Any) -> None:
        """Takes what a trainer returned: its only report, or additions to its last one."""
        if returned is None or (self._told and self._outcome != "complete"):
            return
        if not self._reported or self.epoch > self._reported:
            self._yielded = None
            self.report(returned, epoch=self.epoch or 1, last=not self.epoch)
        elif isinstance(returned, Mapping) or hasattr(returned, "__float__"):
            self._add_to_latest(returned)

    def ended(self, status: Ending | None = None, error: str | None = None) -> Ended:
        """How the attempt ended. `status` is given when the trainer raised."""
        outcome = self._outcome
        if outcome == "interrupted" and not self._told:
            outcome = None  # it reached its own end regardless
        if outcome in ("diverged", "pruned"):
            status, error = outcome, None
        status = status or outcome or ("interrupted" if self._told else "complete")
        early = status == "complete" and (self._last or not self._is_budget_spent())
        return Ended(self.number, status, self._lap(), self._saved, early, error)

    def _add_to_latest(self, metrics: Any) -> None:
        values = self._numbers(metrics)
        self.amend({name: values[name] for name in values if name not in self._latest})

    def _numbers(self, metrics: Any) -> dict[str, float]:
        if not isinstance(metrics, Mapping):
            metrics = {self._objectives[0]: metrics}
        return {_metric_name(name): _number(name, value) for name, value in metrics.items()}

    def _merit(self, metrics: Mapping[str, float]) -> float:
        return self._spec.objective.merit(metrics.get(self._objectives[0]))

    def _lap(self) -> float:
        before, self._reported_at = self._reported_at, self._clock.read()
        return round(self._reported_at - before, 6)

    def _is_budget_spent(self) -> bool:
        return self.budget is not None and self.epoch >= self.budget

    def _is_due(self) -> bool:
        every = self._spec.checkpoints.every
        if self.until is None and self._spec.score == "last":
            return True  # any epoch may turn out to be the scored one
        return self.epoch % every == 0 if isinstance(every, int) else self._is_time_due()

    def _is_time_due(self) -> bool:
        seconds = self._spec.checkpoints.every_seconds
        return seconds is not None and time.monotonic() - self._saved_at >= seconds

    def _save(self, save: Save, step: int = 0) -> None:
        self.checkpoint = self._attempt.save(
            save, self.epoch, step, self._saved, self._unsaved, self._last
        )
        self._saved, self._unsaved, self._saved_at = self.epoch, [], time.monotonic()

    def _stop_if_done(self) -> None:
        if self._last or self._is_budget_spent():
            self._stop("complete")
        elif self.until is not None and self.epoch >= self.until:
            self._stop("paused")

    def _stop(self, outcome: Status) -> None:
        self._outcome = self._outcome or outcome


def _epoch_number(epoch: Any) -> int:
    if not hasattr(epoch, "__index__") or epoch < 1:
        raise ValueError(f"epoch is a whole number, counted from 1, got {epoch!r}")
    return int(epoch)


def _metric_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a metric's name must be text, got {name!r}")
    return str(name)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(f"the metric {name!r} must be one number, got {value!r:.80}")

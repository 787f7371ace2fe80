"""When an attempt's next checkpoint is due, and writing it with the reports since the last."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweep.protocol import Report
from sweep.spec.schema import Checkpoints
from sweep.store.checkpoints import Attempt, Save
from sweep.store.resume import ResumePoint
from sweep.store.retention import Thinner

# A trainer that saves sparingly trains this many times as long as its last save took.
_SPARING_RATIO = 200
_FIRST_SPARING_SECONDS = 1.0


class Saver:
    """The checkpoints of one attempt, which goes on from `start`.

    Attributes:
        folder: The latest checkpoint, if there is one.
        epoch: Its epoch, or 0.
        save_at: Set for a trainer that saves sparingly: see `Trial.save_sparingly`.
    """

    def __init__(self, attempt: Attempt, policy: Checkpoints, start: ResumePoint) -> None:
        self._attempt, self._policy, self._thinner = attempt, policy, Thinner(policy)
        self.folder = start.checkpoint.path if start.checkpoint else None
        self.epoch = start.position[0]
        self.save_at: Callable[[Path, int], Any] | None = None
        self._unsaved: list[Report] = []
        self._best = 0  # the latest epoch that set a new best
        self._saved_at, self._sparing_seconds = time.monotonic(), _FIRST_SPARING_SECONDS

    def note(self, report: Report, is_best: bool) -> None:
        """Takes a report, for the next checkpoint to hold."""
        self._unsaved.append(report)
        self._best = report.epoch if is_best else self._best

    def is_due(self, epoch: int, may_be_scored: bool) -> bool:
        """Whether `epoch` needs a checkpoint. It `may_be_scored` even if it is not the best."""
        every = self._policy.every
        if epoch == self._best and not self.save_at:
            return True
        if self.save_at and "every" not in self._policy.model_fields_set:
            return time.monotonic() - self._saved_at >= self._sparing_seconds
        return may_be_scored or (epoch % every == 0 if isinstance(every, int) else self.is_overdue)

    @property
    def is_overdue(self) -> bool:
        """Whether the time that `checkpoints.every` gives, if any, has passed."""
        seconds = self._policy.every_seconds
        return seconds is not None and time.monotonic() - self._saved_at >= seconds

    def save_epoch(self, save: Save, epoch: int, last: bool) -> list[Path]:
        """Saves `epoch`, after a best one that waits. Gives the checkpoints to remove."""
        started, best, surplus = time.monotonic(), self._best, []
        if (save_at := self.save_at) and self.epoch < best < epoch:
            reports = [report for report in self._unsaved if report.epoch <= best]
            folder = self._attempt.save(
                lambda aside: save_at(aside, best), best, 0, self.epoch, reports, False
            )
            self.epoch, self._unsaved = best, self._unsaved[len(reports) :]
            surplus = self._thinner.note(folder, is_best=True)
        surplus += self._thinner.note(self.save(save, epoch, 0, last), epoch == best)
        self._sparing_seconds = _SPARING_RATIO * (self._saved_at - started)
        return surplus

    def save(self, save: Save, epoch: int, step: int, last: bool) -> Path:
        """Writes a checkpoint `step` steps after `epoch`, which may be the trial's `last`."""
        self.folder = self._write(save, epoch, step, last)
        self.epoch, self._unsaved, self._saved_at = epoch, [], time.monotonic()
        return self.folder

    def _write(self, save: Save, epoch: int, step: int, last: bool) -> Path:
        return self._attempt.save(save, epoch, step, self.epoch, self._unsaved, last)

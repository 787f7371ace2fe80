"""A trial as one of several ranks sees it.

Every rank runs `Trial`'s own logic on the chief's metrics, clock and verdicts, so all of them save,
pause and stop at the same epoch. Only what the chief says reaches the journal.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep.protocol import AssignedTrial, Assignment, Returned
from sweep.spec.schema import Checkpoints
from sweep.store.checkpoints import Attempt, Save, Superseded, list_checkpoints
from sweep.store.parts import link_over, merge_part, part_of
from sweep.store.resume import ResumePoint
from sweep.worker.channel import Clock
from sweep.worker.metrics import as_metrics
from sweep.worker.saver import Saver
from sweep.worker.setup import Setup
from sweep.worker.team import TeamChannel
from sweep.worker.trial import Trial


class Rank(Trial):
    """The Trial of a sweep file with `nodes`. Only the chief's `start` and `attempt` are used."""

    def __init__(
        self,
        setup: Setup,
        assignment: Assignment,
        assigned: AssignedTrial,
        start: ResumePoint,
        attempt: Attempt,
        channel: TeamChannel,
        clock: Clock,
    ) -> None:
        self.team, self._has_launched = channel, False
        start = channel.gather("began", start)[0]
        super().__init__(setup, assignment, assigned, start, attempt, channel, clock)
        self._paths = replace(self._paths, rank=self.rank)
        self._views = setup.paths.scratch / f"rank-{os.urandom(8).hex()}"

    def _begin_at(self, start: ResumePoint) -> None:
        super()._begin_at(start)
        self._saver = _TeamSaver(self._attempt, self._spec.checkpoints, start, self.team)

    def epochs(self) -> Iterator[int]:
        for epoch in super().epochs():
            yield epoch
            if self._reported < epoch:  # a chief that did report would wait for ever
                self.team.agree(f"ended epoch {epoch} without a report")

    @property
    def checkpoint(self) -> Path | None:
        folder = super().checkpoint
        if folder is None or not (part := part_of(folder, self.rank)).exists():
            return folder
        if not (view := self._views / folder.name).exists():
            view.mkdir(parents=True)
            link_over(part, folder, view)
        return view

    def _report(self, metrics: Any, save: Save | None, epoch: int | None, last: bool) -> None:
        if self.has_outcome or not self.team.in_step:  # then there is nothing to agree on
            if self.rank and not (isinstance(metrics, Mapping) and metrics):
                metrics = 0.0  # it may have given nothing, and must stop if the chief does
            if self.team.in_step or not self.rank:
                super()._report(metrics, save, epoch, last)
            return
        values = None if self.rank or metrics is None else as_metrics(metrics, self._objectives[0])
        own = (values, last, self._heeds_stopping, bool(save))
        said = self.team.gather(f"reported epoch {self._number_of(epoch)}", own)
        values, last, heeds_stopping, _ = said[0]
        self._heeds_stopping |= heeds_stopping  # the chief may read `stopping`, and tell the rest
        if any(saves for *_, saves in said):
            save = save or (lambda folder: None)
        super()._report(values, save, epoch, last)

    def launch(self) -> None:
        """Comes before the user's code starts, which a team can do only once an attempt."""
        if self._has_launched:
            # The chief has gone back to an earlier epoch, so new processes must begin from there.
            for checkpoint in list_checkpoints(self._paths) if self.epoch else ():
                if checkpoint.epoch > self.epoch and checkpoint.attempt > self._assigned.void:
                    checkpoint.remove()
            self._vouch()
            raise Superseded
        self._has_launched = True

    def hand_to_function(self) -> None:
        self.launch()
        super().hand_to_function()
        self._must_look &= not self.rank  # the chief may be the one that loads for all

    @property
    def has_only_resumed(self) -> bool:
        return not self.rank and super().has_only_resumed

    def accept(self, returned: Any) -> None:
        if self.rank:
            return self.team.confirm_files()
        self.team.in_step = False
        self.team.send(Returned())
        super().accept(returned)


class _TeamSaver(Saver):
    """Every rank fills its part of one folder, which the chief then makes a checkpoint."""

    def __init__(
        self, attempt: Attempt, policy: Checkpoints, start: ResumePoint, team: TeamChannel
    ) -> None:
        super().__init__(attempt, policy, start)
        self._team = team

    @property
    def is_overdue(self) -> bool:
        is_timed = self._policy.every_seconds is not None
        return is_timed and self._team.agree("asked whether to save", super().is_overdue)

    def save_epoch(self, save: Save, epoch: int, last: bool) -> list[Path]:
        super().save_epoch(save, epoch, last)
        return []  # which are surplus goes by each rank's clock, so the coordinator removes them

    def _write(self, save: Save, epoch: int, step: int, last: bool) -> Path:
        def write_part(folder: Path | None) -> None:
            whole = self._team.agree("began to save", folder)
            (own := part_of(whole, self._team.rank)).mkdir()
            save(own)
            parts = self._team.gather("had saved its part", own) if self._team.in_step else [own]
            for part in () if self._team.rank else parts:
                merge_part(part, whole)

        if self._team.rank:
            write_part(None)
            return self._team.agree("had saved")
        self._attempt.renew_aside()
        return self._team.agree("had saved", super()._write(write_part, epoch, step, last))

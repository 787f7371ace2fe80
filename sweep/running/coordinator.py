"""The coordinator's loop: hands out assignments, and turns what workers say into events."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sweep.errors import InputError, SweepError
from sweep.running.failures import FailureWatch
from sweep.running.slots import Died, Pool
from sweep.search.planner import Planner
from sweep.search.ranking import meets_target
from sweep.store.files import log_tail
from sweep.store.history import Report
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.state import TrialState
from sweep.trainers.messages import (
    Amended,
    Declined,
    Ended,
    GpuUnusable,
    Halt,
    Idle,
    Progress,
    Ready,
    Refused,
    Started,
)

GRACE_SECONDS = 3.0  # for running trials to reach a point where they can save
_POLL_SECONDS = 0.05
_STARTUP_DEATHS = 3


@dataclass
class _Work:
    """What one slot is doing."""

    attempts: dict[int, int]  # by trial, for those that have not ended
    width: int
    heard_at: float = field(default_factory=time.monotonic)
    deadline: float = math.inf


class Coordinator:
    def __init__(
        self,
        journal: Journal,
        paths: StudyPaths,
        planner: Planner,
        pool: Pool,
        say: Callable[[str], None],
    ) -> None:
        self._journal, self._state, self._spec = journal, journal.state, journal.state.spec
        self._paths, self._planner, self._pool, self._say = paths, planner, pool, say
        self._failures = FailureWatch(self._state, paths)
        self._idle: list[int] = []
        self._busy: dict[int, _Work] = {}
        self._replaced: set[int] = set()
        self._startup_deaths = 0
        self._has_warned_of_gpu = False
        self._halt_at = time.monotonic() + (self._spec.stop.after or math.inf)
        self._give_up_at = math.inf
        self.has_started = False  # whether a worker has accepted the trainer
        self.stop_rule: str | None = None
        self.error: SweepError | None = None

    @property
    def activity(self) -> dict[int, list[int]]:
        """The trials that each slot is training."""
        return {slot: [] for slot in self._idle} | {
            slot: list(work.attempts) for slot, work in self._busy.items()
        }

    @property
    def is_halting(self) -> bool:
        return self._give_up_at < math.inf

    def step(self) -> bool:
        """Handles what has happened since the last step. False when the run is over."""
        try:
            messages = self._pool.poll(_POLL_SECONDS)
        except SweepError as error:
            self.halt(error)
            return False
        for slot, message in messages:
            if slot not in self._replaced:
                getattr(self, f"_on_{type(message).__name__.lower()}")(slot, message)
        now = time.monotonic()
        for slot in [slot for slot, work in self._busy.items() if now > work.deadline]:
            # A machine that is out of reach may have finished in time.
            if now - self._pool.lag(slot) > self._busy[slot].deadline:
                self._time_out(slot)
        while self._planner.notices:
            self._say(self._planner.notices.pop(0))
        if now > self._halt_at and not self.is_halting:
            self.halt(stop_rule=f"stop.after: the run has used its {self._spec.stop.after:g} s")
        if self.is_halting:
            return bool(self._busy) and now < self._give_up_at
        while self._idle and (assignment := self._planner.assign()):
            # A trial is in the journal before it has a folder.
            self._journal.flush()
            slot, members = self._idle.pop(), assignment.members
            self._pool.send(slot, assignment)
            self._busy[slot] = _Work({m.number: m.attempt for m in members}, len(members))
            self._set_deadline(self._busy[slot])
        return bool(self._busy) or self._planner.prepare()

    def halt(self, error: SweepError | None = None, stop_rule: str | None = None) -> None:
        """Starts nothing more, and asks running trials to save and stop."""
        if self.is_halting:
            return
        self.error, self.stop_rule = error, stop_rule
        self._give_up_at = time.monotonic() + GRACE_SECONDS
        for slot in self._busy:
            self._pool.send(slot, Halt())

    def abandon(self) -> None:
        """Records the trials that were still training when the workers were ended."""
        for slot in list(self._busy):
            self._lose(slot, "interrupted")

    def _on_ready(self, slot: int, _: Ready) -> None:
        self.has_started, self._startup_deaths = True, 0
        self._planner.expect_workers(self._pool.size)
        self._idle.append(slot)

    def _on_gpuunusable(self, slot: int, unusable: GpuUnusable) -> None:
        if not self._has_warned_of_gpu:
            self._has_warned_of_gpu = True
            self._say(unusable.warning)

    def _on_refused(self, slot: int, refused: Refused) -> None:
        message = refused.message
        self.halt(InputError(message, refused.key) if refused.is_input else SweepError(message))

    def _on_declined(self, slot: int, declined: Declined) -> None:
        work = self._busy[slot]
        for number in declined.numbers:
            del work.attempts[number]
            self._planner.take_back(self._state.trials[number], width=declined.width)
        work.width = len(work.attempts)

    def _on_started(self, slot: int, started: Started) -> None:
        work, trial = self._busy[slot], self._state.trials[started.number]
        if started.damaged or started.epoch < trial.saved:
            lost = ", ".join(started.damaged) or f"of epoch {trial.saved}"
            self._say(
                f"Warning: trial {trial.number}'s checkpoint {lost} is damaged or missing, so it "
                f"goes on from epoch {started.epoch}."
            )
        # Before the start event, which tells the next attempt that these are not missing.
        for report in started.missed:
            self._record_epoch(trial, report, saved=report.epoch == started.epoch)
        attempt = work.attempts[trial.number]
        self._journal.record("start", trial=trial.number, attempt=attempt, epoch=started.epoch)
        self._set_deadline(work)

    def _on_progress(self, slot: int, progress: Progress) -> None:
        trial = self._state.trials[progress.number]
        self._busy[slot].heard_at = time.monotonic()
        self._record_epoch(trial, progress.report, progress.saved)
        if progress.waiting:
            verdict = self._planner.judge(trial)
            if not verdict.go_on:
                # Pruners do not always give the same answer twice, so the first one is kept.
                self._record_end(trial, "pruned")
                self._journal.flush()
            self._pool.send(slot, verdict)
        self._check_target(trial)

    def _on_amended(self, slot: int, amended: Amended) -> None:
        trial = self._state.trials[amended.number]
        if trial.history and amended.metrics:
            self._journal.record("amend", trial=trial.number, metrics=amended.metrics)

    def _on_ended(self, slot: int, ended: Ended) -> None:
        work, trial = self._busy[slot], self._state.trials[ended.number]
        del work.attempts[trial.number]
        status, is_fault = ended.status, ended.status in ("failed", "crashed")
        out_of_time = self._time_left(trial) <= ended.seconds
        in_stack = is_fault and work.width > 1 and not out_of_time
        if trial.status == "pruned":
            status = "pruned"
        elif in_stack or (status == "crashed" and self.is_halting):
            status = "interrupted"  # nobody knows yet which member, if any, is to blame
        crashed = status == "crashed"
        if crashed:
            retry = trial.crashes < self._spec.retries
            status = "interrupted" if retry else "failed"
            if retry:
                self._say(f"Trial {trial.number} crashed and will be tried again: {ended.error}")
        self._record_end(
            trial,
            status,
            seconds=ended.seconds,
            saved=ended.saved,
            early=ended.early,
            crashed=crashed,
            error=ended.error if status == "failed" else None,
        )
        self._planner.take_back(trial, alone=in_stack)
        self._check_target(trial)
        if error := self._failures.after(trial):
            self.halt(error)

    def _on_idle(self, slot: int, idle: Idle) -> None:
        del self._busy[slot]
        if idle.leaked:
            self._replace(slot)
        else:
            self._idle.append(slot)

    def _on_died(self, slot: int, died: Died) -> None:
        if slot in self._busy:
            status = "crashed" if died.is_crash else "interrupted"
            self._lose(slot, status, f"its worker {died.cause}")
        elif slot in self._idle:
            self._idle.remove(slot)
        elif died.is_crash:
            self._startup_deaths += 1
            if self._startup_deaths >= _STARTUP_DEATHS:
                log = self._paths.workers_log
                cause = f"A worker {died.cause} while loading the trainer. The end of {log}:"
                self.halt(SweepError(f"{cause}\n\n{log_tail(log)}"))

    def _lose(self, slot: int, status: str, error: str | None = None) -> None:
        work = self._busy[slot]
        # Time that an interruption throws away does not count towards `timeout`.
        lost = 0 if status == "interrupted" else time.monotonic() - work.heard_at
        seconds = round(lost / work.width, 6)
        for number in list(work.attempts):
            self._on_ended(slot, Ended(number, status, seconds, error=error))
        del self._busy[slot]

    def _set_deadline(self, work: _Work) -> None:
        if self._spec.timeout:
            work.heard_at = time.monotonic()
            left = min(self._time_left(self._state.trials[number]) for number in work.attempts)
            work.deadline = work.heard_at + left * work.width

    def _time_left(self, trial: TrialState) -> float:
        return (self._spec.timeout or math.inf) - (trial.seconds - trial.seconds_excused)

    def _time_out(self, slot: int) -> None:
        """Members of a stack that still have time go back to train alone."""
        self._replace(slot)
        self._lose(slot, "failed", f"timed out after {self._spec.timeout:g} s of training")

    def _replace(self, slot: int) -> None:
        self._replaced.add(slot)
        self._pool.replace(slot)

    def _check_target(self, trial: TrialState) -> None:
        if meets_target(self._state, self._state.set_of(trial)):
            self.halt(stop_rule=f"stop.target: trial {trial.number} reached it")

    def _record_epoch(self, trial: TrialState, report: Report, saved: bool) -> None:
        self._journal.record("epoch", trial=trial.number, **report._asdict(), saved=saved)

    def _record_end(self, trial: TrialState, status: str, **facts: Any) -> None:
        facts = {name: value for name, value in facts.items() if value}
        now = round(time.time(), 3)
        self._journal.record("end", trial=trial.number, status=status, time=now, **facts)

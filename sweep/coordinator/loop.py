"""The coordinator's loop: hands out assignments, and turns what workers say into events."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

from sweep.coordinator.changes import Changes
from sweep.coordinator.failures import FailureWatch
from sweep.coordinator.naming import name_after_values
from sweep.coordinator.timing import SuspensionWatch, Work, time_left
from sweep.coordinator.unread import unread_notes
from sweep.errors import InputError, SweepError
from sweep.pools.base import Demand, Pool
from sweep.protocol import (
    Amended,
    AmendEvent,
    Assignment,
    Attributed,
    Declined,
    Died,
    Ended,
    EndEvent,
    Ending,
    FromWorker,
    GpuUnusable,
    Halt,
    Idle,
    Joining,
    Leave,
    Meeting,
    Noted,
    Opened,
    Progress,
    Ready,
    Refused,
    Report,
    Restarted,
    Returned,
    Started,
    StartEvent,
    Status,
    Stop,
    StopOthers,
    Suggested,
    Verdict,
)
from sweep.search.planner import Planner
from sweep.search.target import is_new_hit
from sweep.spec.credentials import redact
from sweep.spec.domains import same
from sweep.store.files import log_tail
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.state import TrialState
from sweep.wording import counted

GRACE_SECONDS = 3.0  # for running trials to reach a point where they can save
_POLL_SECONDS = 0.05
_STARTUP_DEATHS = 3
_LEAVING_SECONDS, _HURRIED_LEAVING_SECONDS = 5.0, 1.0  # for a worker's atexit handlers


class Coordinator:
    """Directs the workers of `pool` by what `planner` decides. `say` shows the user a line."""

    def __init__(
        self,
        journal: Journal,
        paths: StudyPaths,
        planner: Planner,
        pool: Pool,
        changes: Changes,
        say: Callable[[str], None],
    ) -> None:
        self._journal, self._state, self._spec = journal, journal.state, journal.state.spec
        self._paths, self._planner, self._pool, self._say = paths, planner, pool, say
        self._changes, self._secrets = changes, changes.secrets
        self._failures = FailureWatch(self._state, paths, self._secrets)
        self._suspension = SuspensionWatch()
        self._idle: list[int] = []
        self._busy: dict[int, Work] = {}
        self._held: dict[int, Assignment] = {}  # by worker, until its machine has room for it
        self._leaving: dict[int, float] = {}  # by worker, the time by which it must have left
        self._replaced: set[int] = set()
        self._said: set[str] = set()
        self._startup_deaths, self._has_seen_return = 0, False
        self._halt_at = time.monotonic() + (self._spec.stop.after or math.inf)
        self._give_up_at = math.inf
        self.has_started = False  # whether a worker has accepted the trainer
        self.stop_rule: str | None = None
        self.error: SweepError | None = None

    @property
    def activity(self) -> dict[int, list[int]]:
        """The trials that each worker is training."""
        return {worker: [] for worker in self._idle} | {
            worker: list(work.attempts) for worker, work in self._busy.items()
        }

    @property
    def is_halting(self) -> bool:
        return self._give_up_at < math.inf

    def demand(self) -> Demand:
        """Who is idle and how much work waits, for a pool that can grow and shrink."""
        return Demand(frozenset(self._idle), len(self._busy), self._planner.trials_waiting)

    def trials_of(self, worker: int) -> list[TrialState]:
        """The trials that a worker was assigned and has not ended."""
        work = self._busy.get(worker)
        return [self._state.trials[number] for number in work.attempts] if work else []

    def step(self) -> bool:
        """Handles what has happened since the last step. False when the run is over."""
        try:
            messages = self._pool.poll(_POLL_SECONDS, self)
        except SweepError as error:
            self.halt(error)
            return False
        if seconds := self._suspension.seconds_suspended():
            self._excuse(seconds)
        for worker, message in messages:
            if worker not in self._replaced:
                self._on_message(worker, message)
        now = time.monotonic()
        for worker in [worker for worker, work in self._busy.items() if now > work.deadline]:
            # A machine that is out of reach may have finished in time.
            if now - self._pool.lag(worker) > self._busy[worker].deadline:
                self._time_out(worker)
        for worker in [worker for worker, by in self._leaving.items() if now > by]:
            self._replace(worker)
        while self._planner.notices:
            self._say(self._planner.notices.pop(0))
        if now > self._halt_at and not self.is_halting:
            self.halt(stop_rule=f"stop.after: the run has used its {self._spec.stop.after:g} s")
        if self.is_halting:
            return bool(self._busy) and now < self._give_up_at
        self._hand_out()
        return bool(self._busy or self._held) or self._planner.prepare()

    def dismiss_workers(self, is_urgent: Callable[[], bool]) -> None:
        """Lets the idle workers end as programs do, unless that `is_urgent` or takes too long."""
        for worker in (*self._idle, *self._held):
            self._dismiss(worker)
        with suppress(SweepError):  # the cluster is gone
            while time.monotonic() < max(self._leaving.values(), default=0) and not is_urgent():
                for worker, message in self._pool.poll(_POLL_SECONDS, self):
                    if isinstance(message, Idle | Died):
                        self._leaving.pop(worker, None)

    def halt(self, error: SweepError | None = None, stop_rule: str | None = None) -> None:
        """Starts nothing more, and asks running trials to save and stop."""
        if self.is_halting:
            return
        self.error, self.stop_rule = error, stop_rule
        self._give_up_at = time.monotonic() + GRACE_SECONDS
        for worker in self._busy:
            self._pool.send(worker, Halt())

    def end_stopped_trials(self) -> None:
        """Tells each worker which of its trials `sweep stop` has ended."""
        for worker in self._busy:
            for trial in self.trials_of(worker):
                if trial.is_stopped:
                    self._pool.send(worker, Stop(trial.number))

    def abandon(self) -> None:
        """Records the trials that were still training when the workers were ended."""
        for worker in list(self._busy):
            self._lose(worker, "interrupted")

    def _hand_out(self) -> None:
        """A trial that ran out of memory waits until it can have its machine to itself."""
        machines_of = self._pool.machines_of
        alone = (worker for worker, work in self._busy.items() if work.needs_room)
        reserved = {machine for worker in (*self._held, *alone) for machine in machines_of(worker)}
        for worker in self._idle[::-1]:
            if reserved and reserved & machines_of(worker):
                continue
            if not (assignment := self._planner.assign()):
                break
            self._idle.remove(worker)
            if any(self._state.trials[each.number].needs_room for each in assignment.trials):
                self._held[worker] = assignment
                reserved |= machines_of(worker)
            else:
                self._send(worker, assignment)
        for worker in list(self._held):
            if all(map(machines_of(worker).isdisjoint, map(machines_of, self._busy))):
                self._send(worker, self._held.pop(worker), needs_room=True)
                self.end_stopped_trials()

    def _send(self, worker: int, assignment: Assignment, needs_room: bool = False) -> None:
        self._journal.flush()  # a trial is in the journal before it has a folder
        self._pool.send(worker, assignment)
        attempts = {each.number: each.attempt for each in assignment.trials}
        self._busy[worker] = Work(attempts, len(attempts), needs_room)
        self._set_deadline(self._busy[worker])

    def _on_message(self, worker: int, message: FromWorker) -> None:
        match message:
            case Progress():
                self._on_progress(worker, message)
            case Started():
                self._on_started(worker, message)
            case Ended():
                self._on_ended(worker, message)
            case Idle():
                self._on_idle(worker, message)
            case Amended():
                self._on_amended(message)
            case Suggested():
                self._on_suggested(message)
            case Attributed(number, name, value):
                self._journal.record(
                    {"event": "attribute", "trial": number, "name": name, "value": value}
                )
            case Declined():
                self._on_declined(worker, message)
            case Ready(mixes_stacks):
                if mixes_stacks:
                    self._planner.mix_stacks()
                self._on_ready(worker)
            case Died():
                self._on_died(worker, message)
            case Refused(text, is_input, key):
                self.halt(InputError(text, key) if is_input else SweepError(text))
            case Noted(notes):
                for note in notes:
                    self._say_once(f"Note: {note}")
            case GpuUnusable(warning):
                self._say_once(warning)
            case Opened(files):
                error = self._changes.on_opened(files, self._say_once)
                if self.has_started:
                    self._journal.flush()  # before any checkpoint that depends on them
                self._pool.send(worker, Verdict(error is None, None))
                if error:
                    self.halt(error)
            case Restarted():
                self._on_restarted(worker, message)
            case Joining() | Meeting() | Returned() | StopOthers():
                raise AssertionError("a team keeps these to itself")
            case _:
                assert_never(message)

    def _on_ready(self, worker: int) -> None:
        self.has_started, self._startup_deaths = True, 0
        self._planner.expect_workers(self._pool.size)
        self._idle.append(worker)

    def _on_declined(self, worker: int, declined: Declined) -> None:
        work = self._busy[worker]
        for number in declined.numbers:
            del work.attempts[number]
            self._planner.on_trial_returned(self._state.trials[number], width=declined.width)
        work.width = len(work.attempts)

    def _on_started(self, worker: int, started: Started) -> None:
        work, trial = self._busy[worker], self._state.trials[started.number]
        if started.damaged or started.epoch < trial.saved:
            lost = ", ".join(started.damaged) or f"of epoch {trial.saved}"
            self._say(
                f"Warning: trial {trial.number}'s checkpoint {lost} is damaged or missing, so it "
                f"goes on from epoch {started.epoch}."
            )
            self._planner.on_setback(trial, started.epoch)
        # Before the start event, which tells the next attempt that these are not missing.
        for report in started.missed:
            self._record_epoch(trial, report, saved=report.epoch == started.epoch)
        attempt = work.attempts[trial.number]
        self._journal.record(
            {"event": "start", "trial": trial.number, "attempt": attempt, "epoch": started.epoch}
        )
        self._set_deadline(work)

    def _on_restarted(self, worker: int, restarted: Restarted) -> None:
        number, attempt = restarted.number, self._busy[worker].attempts[restarted.number]
        event = StartEvent(event="start", trial=number, attempt=attempt, epoch=restarted.epoch)
        if not restarted.epoch:
            event["restart"] = True
            reason = redact(restarted.reason, self._secrets)
            self._say_once(f"Warning: a trial started again from epoch 1: {reason}.")
        self._journal.record(event)

    def _on_progress(self, worker: int, progress: Progress) -> None:
        trial = self._state.trials[progress.number]
        self._busy[worker].heard_at = time.monotonic()
        self._record_epoch(trial, progress.report, progress.saved)
        if progress.waiting or progress.wants_receipt:
            verdict = (
                self._planner.on_trial_report(trial) if progress.waiting else Verdict(True, None)
            )
            if not verdict.go_on:
                # Pruners do not always give the same answer twice, so the first one is kept.
                self._record_end(Ended(trial.number, "pruned"), "pruned")
            if progress.wants_receipt or not verdict.go_on:
                self._journal.flush()
            self._pool.send(worker, verdict)
        self._check_target(trial)

    def _on_suggested(self, suggested: Suggested) -> None:
        number, name, value, domain = suggested
        self._journal.record(
            {"event": "suggest", "trial": number, "name": name, "value": value, "domain": domain}
        )
        self._planner.on_suggestion()
        asked = (self._state.trials[number].asked or {}).get(name, value)
        if not same(asked, value):
            self._say(
                f"Warning: trial {number} has {name} {value}, since its function does not allow "
                f"{asked} there."
            )

    def _on_amended(self, amended: Amended) -> None:
        trial = self._state.trials[amended.number]
        if trial.latest.history and amended.metrics:
            event = AmendEvent(event="amend", trial=trial.number, metrics=amended.metrics)
            if amended.returned:
                event["returned"] = True
            self._journal.record(event)
        if amended.returned and not self._has_seen_return:
            self._has_seen_return = True
            if lacking := [t for each in self._state.requested() for t in each if t.lacks_score]:
                message = (
                    f"The function returns its score, but {counted(len(lacking), 'earlier trial')} "
                    "had only reports, which do not compare. Run again to have their scores too."
                )
                self.halt(SweepError(message))

    def _on_ended(self, worker: int, ended: Ended) -> None:
        work, trial = self._busy[worker], self._state.trials[ended.number]
        del work.attempts[trial.number]
        status, is_fault = ended.status, ended.status in ("failed", "crashed")
        out_of_time = time_left(trial, self._spec.timeout) <= ended.seconds
        in_stack = is_fault and work.width > 1 and not out_of_time
        if trial.latest.status == "pruned":
            status = "pruned"
        elif in_stack or (status == "crashed" and self.is_halting):
            status = "interrupted"  # nobody knows yet which trial, if any, is to blame
        crashed = status == "crashed"
        is_crowded = (
            ended.out_of_memory and is_fault and not work.needs_room and self._pool.size > 1
        )
        if status == "crashed":
            retry = trial.crashes < self._spec.retries or is_crowded
            status = "interrupted" if retry else "failed"
            if retry:
                again = "again alone" if ended.out_of_memory else "again"
                self._say(f"Trial {trial.number} crashed and will be tried {again}: {ended.error}")
        elif status == "failed" and is_crowded:
            status = "interrupted"
            self._say(f"Trial {trial.number} will be tried again alone: {ended.error}")
        # A stack that ran out of memory says little of any one trial in it.
        ended = ended._replace(out_of_memory=ended.out_of_memory and not in_stack)
        self._record_end(ended, status, crashed)
        name_after_values(self._journal, self._paths, trial)
        for note in unread_notes(self._state):
            self._say_once(note)
        self._planner.on_trial_returned(trial, alone=in_stack or ended.out_of_memory)
        self._check_target(trial)
        if error := self._failures.after(trial):
            self.halt(error)

    def _on_idle(self, worker: int, idle: Idle) -> None:
        if worker in self._leaving:
            self._replace(worker)
            return
        del self._busy[worker]
        if idle.leaked:
            self._dismiss(worker)
        else:
            self._idle.append(worker)

    def _on_died(self, worker: int, died: Died) -> None:
        if worker in self._busy:
            status: Ending = "crashed" if died.is_crash else "interrupted"
            self._lose(worker, status, f"its worker {died.cause}", died.out_of_memory)
        elif worker in self._held:
            for each in self._held.pop(worker).trials:
                self._planner.on_trial_returned(self._state.trials[each.number])
        elif worker in self._leaving:
            del self._leaving[worker]
        elif worker in self._idle:
            self._idle.remove(worker)
        elif died.is_crash:
            self._startup_deaths += 1
            if self._startup_deaths >= _STARTUP_DEATHS:
                log = self._paths.workers_log
                cause = f"A worker {died.cause} while loading the trainer. The end of {log}:"
                self.halt(SweepError(f"{cause}\n\n{redact(log_tail(log), self._secrets)}"))

    def _lose(
        self, worker: int, status: Ending, error: str | None = None, out_of_memory: bool = False
    ) -> None:
        work = self._busy[worker]
        # Time that an interruption throws away does not count towards `timeout`.
        lost = 0 if status == "interrupted" else time.monotonic() - work.heard_at
        seconds = round(lost / work.width, 6)
        for number in list(work.attempts):
            self._on_ended(
                worker, Ended(number, status, seconds, error=error, out_of_memory=out_of_memory)
            )
        del self._busy[worker]

    def _set_deadline(self, work: Work) -> None:
        if self._spec.timeout:
            work.heard_at = time.monotonic()
            left = min(time_left(self._state.trials[n], self._spec.timeout) for n in work.attempts)
            work.deadline = work.heard_at + left * work.width

    def _excuse(self, seconds: float) -> None:
        """Makes up for time in which the run was suspended."""
        self._halt_at += seconds
        for work in self._busy.values() if self._spec.timeout else ():
            work.deadline += seconds
            for number in work.attempts:
                share = round(seconds / work.width, 3)
                self._journal.record({"event": "excuse", "trial": number, "seconds": share})

    def _time_out(self, worker: int) -> None:
        """Trials of a stack that still have time go back to train alone."""
        self._replace(worker)
        self._lose(worker, "failed", f"timed out after {self._spec.timeout:g} s of training")

    def _dismiss(self, worker: int) -> None:
        seconds = _HURRIED_LEAVING_SECONDS if self.is_halting else _LEAVING_SECONDS
        self._leaving[worker] = time.monotonic() + seconds
        self._pool.send(worker, Leave())

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def _replace(self, worker: int) -> None:
        self._leaving.pop(worker, None)
        self._replaced.add(worker)
        self._pool.replace(worker)

    def _check_target(self, trial: TrialState) -> None:
        is_in_search = self._planner.is_searching and trial.current
        if is_in_search and is_new_hit(self._state, self._state.repeats_of(trial)):
            self.halt(stop_rule=f"stop.target: trial {trial.number} reached it")

    def _record_epoch(self, trial: TrialState, report: Report, saved: bool) -> None:
        epoch, seconds, metrics = report
        self._journal.record(
            {
                "event": "epoch",
                "trial": trial.number,
                "epoch": epoch,
                "seconds": seconds,
                "metrics": metrics,
                "saved": saved,
            }
        )

    def _record_end(self, ended: Ended, status: Status, crashed: bool = False) -> None:
        now = round(time.time(), 3)
        event = EndEvent(
            event="end", trial=ended.number, status=status, time=now, seconds=ended.seconds
        )
        if ended.saved:
            event["saved"] = ended.saved
        if ended.early:
            event["early"] = True
        if crashed:
            event["crashed"] = True
        if ended.error and status == "failed":
            event["error"] = ended.error
        if ended.out_of_memory:
            event["out_of_memory"] = True
        if ended.read is not None:
            event["read"] = ended.read
        if status == "failed" and self._secrets:
            # Only this run knows their values, and the report must mask them too.
            tail = log_tail(self._paths.trial(self._state.trials[ended.number].name).log)
            if (masked := redact(tail, self._secrets)) != redact(tail):
                event["log"] = masked
        self._journal.record(event)

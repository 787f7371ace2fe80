"""Runs a trial's command, follows its output, and stops it when the trial must stop."""

import os
import shlex
import signal
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from sweep.errors import SweepError
from sweep.spec.credentials import redact_words
from sweep.store.checkpoints import own_files
from sweep.store.files import DiskFullError, log_tail, says_disk_full
from sweep.store.paths import TrialPaths
from sweep.trainers.command import preloaded
from sweep.trainers.command.epochs import Place
from sweep.trainers.command.lines import LineReader
from sweep.trainers.command.numbering import Numbering
from sweep.trainers.command.output import HEADING, Output, read_checkpoint
from sweep.trainers.command.process import Process
from sweep.trainers.command.template import Template, script_and_arguments
from sweep.wording import death
from sweep.worker.lifeline import GroupGuard
from sweep.worker.setup import Setup
from sweep.worker.trainer import Crash, Trainer
from sweep.worker.trial import Trial

_QUIET_SECONDS = 0.03  # without output, after which an epoch's lines are taken to be over
_CHATTY_SECONDS = 0.5  # for a program that is never quiet
_GRACE_SECONDS = 2.0  # from SIGTERM to SIGKILL
_STRAGGLER_SECONDS = 0.5  # for output from what the program left running
# How a shell script passes on the death of its program.
_FATAL = {128 + n: n for n in (signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV)}


def environment() -> dict[str, str]:
    """`python` is this interpreter in a shell script too, and never holds its output back."""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}


class _Failure(SweepError):
    """The program exited with a status other than 0."""


class CommandTrainer(Trainer):
    """Runs the command once for each attempt of a trial."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._spec = setup, setup.spec
        self._template, self._reader = Template(setup.spec), LineReader(setup.spec)
        self._resumable = setup.spec.resume_args is not None
        self._search_path = preloaded.cold_search_path(setup.base) if setup.spec.preload else []
        self._guard = GroupGuard()

    def train(self, trials: list[Trial]) -> None:
        (trial,) = trials
        trial.check_files()
        numbering = self._recover(trial)
        resuming = self._resumable and trial.epoch > 0 and self._has_own_files(trial)
        epoch = trial.epoch
        try:
            self._run(trial, numbering, resuming)
        except _Failure as failure:
            # Having files of its own, such as a log, does not show that the program had saved.
            if not resuming or trial.epoch > epoch or trial.has_finished_before:
                raise
            trial.start_again(f"it could not resume, and may never have saved ({failure})")
            self._run(trial, Numbering(), resuming=False)

    def _run(self, trial: Trial, numbering: Numbering, resuming: bool) -> None:
        place = self._place(trial, numbering, resuming)
        # With every epoch reported it still runs, since it may not have saved or tested yet.
        if _must_stop(trial, place):
            return
        facts = self._facts(trial, place, resuming)
        shown = redact_words(self._template.fill(trial.params, facts, resuming, shown=True))
        gap = "\n" if _log_size(trial) else ""
        _echo(f"{gap}{HEADING}{shlex.join(shown)}\n".encode(errors="replace"))
        output = Output(trial, self._reader, place, _log_size(trial), self._resumable)
        with closing(Process(self._guard, terminal=not self._template.is_python)) as process:
            self._start(process, self._template.fill(trial.params, facts, resuming))
            status = _follow(process, output, trial)
        if status is not None:
            self._check_exit(status, output, trial)

    def _recover(self, trial: Trial) -> Numbering:
        if not (self._resumable and trial.checkpoint):
            return Numbering()
        place, offset = read_checkpoint(trial.checkpoint)
        if not place.is_told:
            place.end = trial.budget  # it may have printed an epoch past the old budget
        Output(trial, self._reader, place, offset, resumable=True).replay()
        return place.numbering

    def _has_own_files(self, trial: Trial) -> bool:
        """False when the program has saved nothing yet, so that `--load` would only fail."""
        return bool(own_files(TrialPaths(trial.dir))) or not self._template.has_fact("dir")

    def _place(self, trial: Trial, numbering: Numbering, resuming: bool) -> Place:
        is_told_remaining = self._template.has_fact("remaining", resuming)
        is_told = is_told_remaining or self._template.has_fact("epochs", resuming)
        # It pauses by ending at the rung. A kill there could come before its save, or during it.
        end = trial.until if is_told and self._resumable else trial.budget
        goes_on = (is_told_remaining or None) if resuming else False
        return Place(end, is_told, goes_on, trial.epoch, numbering)

    def _facts(self, trial: Trial, place: Place, resuming: bool) -> dict[str, object]:
        return {
            "dir": trial.dir,
            "seed": trial.seed,
            "trial": trial.number,
            "budget": trial.budget,
            "epochs": place.end,
            "remaining": (place.end or 0) - (trial.epoch if resuming else 0),
        }

    def _start(self, process: Process, arguments: list[str]) -> None:
        base = self._setup.base
        if self._spec.preload and (script := script_and_arguments(arguments)):
            run = partial(preloaded.run_as_main, script, base, environment(), self._search_path)
            process.fork(run)
        else:
            program = sys.executable if self._template.is_python else arguments[0]
            process.execute([program, *arguments[1:]], base, environment())

    def _check_exit(self, status: int, output: Output, trial: Trial) -> None:
        if status and says_disk_full(log_tail(TrialPaths(trial.dir).log).rpartition(HEADING)[2]):
            raise DiskFullError(trial.dir)
        output.finish(is_clean=status == 0)
        lines = output.last_lines()
        if number := -status if status < 0 else _FATAL.get(status):
            raise Crash(f"the command {death(number)}", number == signal.SIGKILL)
        if status:
            last = lines.rpartition("\n")[2] or "it printed nothing"
            raise _Failure(f"the command exited with status {status}: {last}")
        if not trial.epoch and not trial.stopping:
            metric = self._reader.objective
            wanted = self._spec.metrics or f'{metric}=0.3, {metric}: 0.3 or {{"{metric}": 0.3}}'
            ending = f"Its last lines:\n{lines}" if lines else "It printed nothing at all."
            raise SweepError(f"the command printed no metric. No line matched {wanted}\n{ending}")


def _must_stop(trial: Trial, place: Place) -> bool:
    """After its last epoch a program is left to save and end by itself."""
    return (place.end is None or trial.epoch < place.end) and trial.stopping


def _follow(process: Process, output: Output, trial: Trial) -> int | None:
    """The program's exit status, or None if it had to be stopped."""
    epochs, paused_at = output.epochs, time.monotonic()
    while (status := process.status) is None:
        if chunk := process.read(_QUIET_SECONDS):
            _echo(chunk)
            output.feed(chunk)
        if not chunk or time.monotonic() - paused_at > _CHATTY_SECONDS:
            epochs.pause()
            paused_at = time.monotonic()
        if epochs.has_overrun or _must_stop(trial, epochs.place):
            process.ask_to_stop()
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline and not process.has_ended:
                _echo(process.read(_QUIET_SECONDS))
            return None
    waited = 0.0  # `feed` does not count, or a slow pruner could cost the last lines
    while not process.is_drained and waited < _STRAGGLER_SECONDS:
        started = time.monotonic()
        _echo(chunk := process.read(_QUIET_SECONDS))
        waited += max(time.monotonic() - started, _STRAGGLER_SECONDS / 100)
        output.feed(chunk)
    return status


def _log_size(trial: Trial) -> int:
    log = TrialPaths(trial.dir).log
    return log.stat().st_size if log.exists() else 0


def _echo(chunk: bytes) -> None:
    """To this process's own output: the trial's log in a worker, the terminal under --debug."""
    while chunk:
        chunk = chunk[os.write(1, chunk) :]

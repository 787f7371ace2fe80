"""Runs a trial's command, follows its output, and stops it when the trial must stop."""

import ast
import os
import shlex
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from sweep.errors import RefusedError, SweepError
from sweep.reporting import VARIABLE
from sweep.spec.credentials import redact_words
from sweep.store.checkpoints import own_files
from sweep.store.files import DiskFullError, log_tail, says_disk_full
from sweep.store.paths import TrialPaths
from sweep.trainers.command import preloaded
from sweep.trainers.command.config import Config
from sweep.trainers.command.copier import Copier, write_all
from sweep.trainers.command.epochs import Place
from sweep.trainers.command.lines import Doubt
from sweep.trainers.command.logs import Logs, move_aside
from sweep.trainers.command.output import HEADING, IN_DOUBT, Output, Saved, log_files
from sweep.trainers.command.process import Process
from sweep.trainers.command.template import Template, script_and_arguments
from sweep.wording import death
from sweep.worker.lifeline import GroupGuard
from sweep.worker.setup import Setup
from sweep.worker.trainer import Crash, Trainer
from sweep.worker.trial import Trial

QUIET_SECONDS = 0.03  # without output, after which an epoch's lines are taken to be over
_CHATTY_SECONDS = 0.5  # for a program that is never quiet
_GRACE_SECONDS = 2.0  # from SIGTERM to SIGKILL
_STRAGGLER_SECONDS = 0.5  # for output from what the program left running
# How a shell script passes on the death of its program.
_FATAL = {128 + n: n for n in (signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV)}


def environment() -> dict[str, str]:
    """`python` is this interpreter in a shell script too, and never holds its output back."""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", VARIABLE: "1"}


class _Failure(SweepError):
    """The program exited with a status other than 0."""


class _NoMetric(SweepError):
    """The program ended cleanly, and the trial has no epoch."""


class _InDoubt(RefusedError):
    """The program's output can be read in more than one way."""

    def __init__(self, output: Output) -> None:
        super().__init__(*output.explain_doubt())
        self.doubt = output.doubt


class CommandTrainer(Trainer):
    """Runs the command once for each attempt of a trial."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._spec = setup, setup.spec
        self._template = Template(setup.spec)
        has_config = self._template.has_fact("config")
        self._config = Config(setup.base, setup.spec.config) if has_config else None
        self._uses_report = any(map(_calls_report, setup.code.values()))
        self._resumable = setup.spec.resume_args is not None
        self._search_path = preloaded.cold_search_path(setup.base) if setup.spec.preload else []
        self._guard, self._copier = GroupGuard(), Copier()

    def train(self, trials: list[Trial]) -> None:
        (trial,) = trials
        trial.check_files()
        if self._resumable and trial.checkpoint and self._resume(trial, trial.checkpoint):
            return
        may_find_files = self._spec.resume_args in ([], "") and trial.was_interrupted
        try:
            self._begin(trial)
        except _NoMetric:
            # A kill can come after it has saved its last epoch, and before any was recorded.
            if not (may_find_files and self._start_again(trial, Doubt("had nothing left to do"))):
                raise
            self._begin(trial)

    def _begin(self, trial: Trial) -> None:
        if logs := log_files(self._spec, trial):
            logs.set_aside()
        self._run(trial, Place(uses_report=self._uses_report), logs, resuming=False)

    def _resume(self, trial: Trial, checkpoint: Path) -> bool:
        """Goes on from `checkpoint`. False if the trial has to start again instead."""
        logs = log_files(self._spec, trial)
        unread = self._recover(trial, checkpoint, logs)
        place, epoch = unread.epochs.place, trial.epoch
        if unread.doubt:
            if not self._start_again(trial, unread.doubt):
                raise _InDoubt(unread)
            return False
        if not self._has_own_files(trial):
            trial.start_again("it had saved nothing")
            return False
        try:
            self._run(trial, place, logs, resuming=True)
        except _InDoubt as error:
            # One that had ended had saved, so it would do the same at every resume. But after one
            # epoch, a program that repeats its last also seems to count from the start.
            if (trial.was_interrupted or epoch == 1) and self._start_again(trial, error.doubt):
                return False
            raise
        except _Failure as failure:
            # Having files of its own, such as a log, does not show that the program had saved.
            if trial.epoch > epoch or trial.has_finished_before:
                raise
            trial.start_again(f"it could not resume, and may never have saved ({failure})")
            return False
        if trial.was_interrupted and place.is_told and trial.epoch == epoch and not trial.stopping:
            # What it printed last may have been lost with the worker that was reading it.
            return not self._start_again(trial, Doubt("ended short of its epochs when it resumed"))
        return True

    def _recover(self, trial: Trial, checkpoint: Path, logs: Logs | None) -> Output:
        """Reports the epochs that the program gave after `checkpoint` was made."""
        place, offset, marks = Saved.read(checkpoint)
        if not place.is_told:
            place.end = trial.budget  # it may have printed an epoch past the old budget
        elif logs:
            place.end = trial.until  # the files also hold what came after that rung
        unread = Output(trial, self._spec, place, offset, logs)
        # A later attempt may have been cut off before it made a checkpoint, even at a later rung.
        unread.epochs.may_have_had_more = logs is not None
        while (later := unread.replay(marks)) and trial.was_interrupted and not unread.doubt:
            place, marks = self._place(trial, unread.epochs.place, resuming=True), None
            unread = Output(trial, self._spec, place, later, logs)
            unread.epochs.may_have_had_more = True
        return unread

    def _start_again(self, trial: Trial, doubt: Doubt | None) -> bool:
        """Training from the start settles any doubt about a resume. False if that cannot be had."""
        finds_its_files = not self._spec.resume_args
        if finds_its_files and not self._template.has_fact("dir"):
            return False
        trial.start_again(f"the command {doubt}")
        if finds_its_files:
            move_aside(trial.dir, own_files(TrialPaths(trial.dir)))
        return True

    def _run(self, trial: Trial, before: Place, logs: Logs | None, resuming: bool) -> None:
        place = self._place(trial, before, resuming)
        # With every epoch reported it still runs, since it may not have saved or tested yet.
        if _must_stop(trial, place):
            return
        facts = self._facts(trial, place, resuming)
        if self._config:
            facts["config"] = path = TrialPaths(trial.dir).config(self._config.suffix)
            path.write_text(self._config.text(trial.params), encoding="utf-8")
        self._announce(trial, facts, resuming)
        output = Output(trial, self._spec, place, _log_size(trial), logs)
        terminal = not self._template.is_python
        with closing(Process(self._guard, self._copier, terminal)) as process:
            self._start(process, self._template.fill(trial.params, facts, resuming))
            if (status := _follow(process, output, trial)) is None:
                self._stop(process)
        if status is not None:
            self._check_exit(status, output, trial)
        if output.doubt:
            _echo(f"\n{IN_DOUBT}{output.doubt}\n".encode(errors="replace"))
            raise _InDoubt(output)

    def _announce(self, trial: Trial, facts: Mapping[str, object], resuming: bool) -> None:
        shown = redact_words(self._template.fill(trial.params, facts, resuming, shown=True))
        gap = "\n" if _log_size(trial) else ""
        _echo(f"{gap}{HEADING}{shlex.join(shown)}\n".encode(errors="replace"))

    def _stop(self, process: Process) -> None:
        process.ask_to_stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and not process.has_ended:
            process.read(QUIET_SECONDS)

    def _has_own_files(self, trial: Trial) -> bool:
        """False when the program has saved nothing yet, so that `--load` would only fail."""
        return bool(own_files(TrialPaths(trial.dir))) or not self._template.has_fact("dir")

    def _place(self, trial: Trial, before: Place, resuming: bool) -> Place:
        is_told_remaining = self._template.has_fact("remaining", resuming)
        is_told = is_told_remaining or self._template.has_fact("epochs", resuming)
        # It pauses by ending at the rung. A kill there could come before its save, or during it.
        end = trial.until if is_told and self._resumable else trial.budget
        return replace(
            before,
            end=end,
            is_told=is_told,
            may_count_again=is_told_remaining,
            done=trial.epoch,
            row=None,
            has_begun=False,
        )

    def _facts(self, trial: Trial, place: Place, resuming: bool) -> dict[str, object]:
        return {
            "dir": trial.dir,
            "seed": trial.seed,
            "fold": trial.fold,
            "rank": trial.rank,
            "nodes": trial.nodes,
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
        if status:
            check_disk(trial)
        output.finish(is_clean=status == 0)
        lines = output.last_lines()
        if status:
            raise exit_error(status, lines)
        if not (trial.epoch or output.doubt or trial.stopping):
            ending = f"Its last lines:\n{lines}" if lines else "It printed nothing at all."
            raise _NoMetric(f"the command printed no metric. {output.what_is_missing()}\n{ending}")


def last_printed(trial: Trial) -> str:
    """The end of the trial's log, from the latest command line on."""
    return log_tail(trial.log_file).rpartition(HEADING)[2]


def check_disk(trial: Trial) -> None:
    """Raises DiskFullError if the program that has failed said that the disk is full."""
    if says_disk_full(last_printed(trial)):
        raise DiskFullError(trial.dir)


def exit_error(status: int, lines: str) -> Exception:
    """The error of a program that ended with a `status` other than 0, after printing `lines`."""
    if number := -status if status < 0 else _FATAL.get(status):
        return Crash(f"the command {death(number)}", number == signal.SIGKILL)
    last = lines.rpartition("\n")[2] or "it printed nothing"
    return _Failure(f"the command exited with status {status}: {last}")


def _calls_report(source: bytes) -> bool:
    """Whether this Python code uses `sweep.report`."""
    for node in ast.walk(ast.parse(source)) if b"report" in source else ():
        match node:
            case ast.Attribute(value=ast.Name(id="sweep"), attr="report"):
                return True
            case ast.ImportFrom(module="sweep") if "report" in [each.name for each in node.names]:
                return True
    return False


def _must_stop(trial: Trial, place: Place) -> bool:
    """After its last epoch a program is left to save and end by itself."""
    return (place.end is None or trial.epoch < place.end) and trial.stopping


def _follow(process: Process, output: Output, trial: Trial) -> int | None:
    """The program's exit status, or None if it has to be stopped."""
    paused_at = time.monotonic()
    while (status := process.status) is None:
        if chunk := process.read(QUIET_SECONDS):
            output.feed(chunk)
        if not chunk or time.monotonic() - paused_at > _CHATTY_SECONDS:
            output.on_quiet()
            paused_at = time.monotonic()
        if output.has_heard_enough or _must_stop(trial, output.epochs.place):
            return None
    waited = 0.0  # `feed` does not count, or a slow pruner could cost the last lines
    while not process.is_drained and waited < _STRAGGLER_SECONDS:
        started = time.monotonic()
        chunk = process.read(QUIET_SECONDS)
        waited += max(time.monotonic() - started, _STRAGGLER_SECONDS / 100)
        output.feed(chunk)
    return status


def _log_size(trial: Trial) -> int:
    return trial.log_file.stat().st_size if trial.log_file.exists() else 0


def _echo(chunk: bytes) -> None:
    """To this process's own output: the trial's log in a worker, the terminal under --debug."""
    write_all(1, chunk)

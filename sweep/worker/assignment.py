"""One assignment, in a worker: open its trials, train them, and say how each ended."""

import json
import math
import os
import shutil
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, chdir
from functools import partial
from pathlib import Path

from sweep.errors import RefusedError, SweepError
from sweep.protocol import (
    AssignedTrial,
    Assignment,
    Declined,
    Ended,
    Ending,
    Link,
    Refused,
    Started,
)
from sweep.store.checkpoints import Attempt, Superseded, list_checkpoints
from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.paths import TrialPaths
from sweep.store.provenance import redact
from sweep.store.resume import ResumePoint, find_resume_point
from sweep.usercode.importing import describe_error
from sweep.worker.setup import Setup
from sweep.worker.trainer import Crash, Trainer
from sweep.worker.trial import Channel, Clock, Stopped, Trial

_MAX_ERROR_LENGTH = 2000
_EXPLAINED = (Crash, SweepError)  # their messages say it all, and a traceback would show only us


def train_assignment(
    setup: Setup,
    trainer: Trainer,
    assignment: Assignment,
    link: Link,
    output_to: Callable[[Path], AbstractContextManager[None]],
) -> None:
    trials: list[Trial] = []
    unopened = {assigned.number: assigned for assigned in assignment.trials}
    status = message = None
    process = os.getpid()
    with ExitStack() as attempts, chdir("."):  # one trial's chdir must not reach the next
        try:
            starts = _choose_stack(setup, trainer, assignment, link)
            unopened = {assigned.number: assigned for assigned, _ in starts}
            channel, clock = Channel(link), Clock(len(starts))
            for assigned, start in starts:
                paths = setup.paths.trial(assigned.name)
                attempt = Attempt(paths, assigned.attempt)
                attempts.callback(attempt.release)
                _begin(paths, assigned, start, attempt, link)
                trials.append(Trial(setup, assignment, assigned, start, attempt, channel, clock))
                del unopened[assigned.number]
            with output_to(TrialPaths(trials[0].dir).log):
                trainer.train(trials)
        except Stopped:
            pass
        except BaseException as error:
            if os.getpid() != process:
                # A process that the trainer forked is exiting, and must not speak for the worker.
                os._exit(0 if isinstance(error, SystemExit) and not error.code else 1)
            status, message = _explain(error, setup, link)
            if status != "interrupted":
                story = "".join(traceback.format_exception(error)).rstrip()
                for trial in trials:
                    trial.log(str(error) if isinstance(error, _EXPLAINED) else story)
                if unopened:
                    traceback.print_exception(error)
    for trial in trials:
        link.send(trial.ended(status, message))
    for number in unopened:
        link.send(Ended(number, status or "interrupted", error=message))


def _choose_stack(
    setup: Setup, trainer: Trainer, assignment: Assignment, link: Link
) -> list[tuple[AssignedTrial, ResumePoint]]:
    """Keeps as many members as stack well and stand at the same step, and declines the rest."""
    members, width = assignment.trials, 1
    if len(members) > 1:
        rounds = math.ceil(assignment.share / trainer.width(members[0].params))
        width = math.ceil(assignment.share / rounds)
    found = [(assigned, _resume_point(setup, assigned)) for assigned in members[:width]]
    starts = [
        (assigned, start) for assigned, start in found if start.position == found[0][1].position
    ]
    if len(starts) < len(members):
        kept = {assigned.number for assigned, _ in starts}
        link.send(Declined([m.number for m in members if m.number not in kept], width))
    return starts


def _resume_point(setup: Setup, assigned: AssignedTrial) -> ResumePoint:
    paths = setup.paths.trial(assigned.name)
    for checkpoint in list_checkpoints(paths) if assigned.void else ():
        if checkpoint.attempt <= assigned.void:
            checkpoint.remove()
    if assigned.parent is None:
        return find_resume_point(paths, assigned.journal_epoch, assigned.journal_attempt)
    parent, epoch = assigned.parent
    own = find_resume_point(paths, max(assigned.journal_epoch, epoch), assigned.journal_attempt)
    if own.checkpoint:
        return own
    for checkpoint in list_checkpoints(setup.paths.trial(parent)):
        if (checkpoint.epoch, checkpoint.step) == (epoch, 0) and checkpoint.is_intact():
            return ResumePoint(checkpoint, [], own.unusable)
    raise FileNotFoundError(f"its parent's checkpoint of epoch {epoch} is missing or damaged")


def _begin(
    paths: TrialPaths, assigned: AssignedTrial, start: ResumePoint, attempt: Attempt, link: Link
) -> None:
    for checkpoint in start.unusable:
        checkpoint.remove()
    if attempt.took_over and paths.log.exists():
        # The attempt before may still have the log open, so leave it a file with no name.
        attempt.publish(partial(shutil.copyfile, paths.log), paths.log)
    if not assigned.journal_attempt:
        text = json.dumps(assigned.params, indent=2) + "\n"
        attempt.publish(lambda aside: aside.write_text(text), paths.params)
        paths.log.touch()
    damaged = [checkpoint.path.name for checkpoint in start.unusable]
    link.send(Started(assigned.number, start.position[0], start.missed, damaged))


def _explain(error: BaseException, setup: Setup, link: Link) -> tuple[Ending, str | None]:
    """The status that `error` gives its trials, and its message."""
    if isinstance(error, Superseded):
        return "interrupted", None
    if isinstance(error, RefusedError):
        link.send(Refused(str(error), True, error.key))
        return "interrupted", None
    # A save that fails in a `finally` must not hide the error that led there.
    raised = (isinstance(error, DiskFullError) and error.__cause__) or error
    earlier = None if raised.__suppress_context__ else raised.__context__
    after = f", after {describe_error(earlier)}" if earlier else ""
    if is_disk_full(error, setup.paths.root, wrote_there=False):
        detail = f" A trial could not write{after}" if after else ""
        link.send(Refused(f"{DiskFullError(setup.paths.root)}{detail}", False))
        return "interrupted", None
    message = str(error) if isinstance(error, _EXPLAINED) else describe_error(error) + after
    crashed = isinstance(error, Crash) or not isinstance(error, Exception)
    text = redact(message)[:_MAX_ERROR_LENGTH].encode(errors="backslashreplace").decode()
    return "crashed" if crashed else "failed", text

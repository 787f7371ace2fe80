"""One assignment, in a worker: open its trials, train them, and say how each ended."""

import math
import os
import shutil
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, chdir
from functools import partial
from pathlib import Path

from sweep.errors import RefusedError, SweepError, is_out_of_memory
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
from sweep.spec.credentials import redact
from sweep.store.checkpoints import Attempt, Superseded, list_checkpoints
from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.paths import params_text
from sweep.store.resume import ResumePoint, find_resume_point
from sweep.usercode.importing import describe_error
from sweep.worker.channel import Channel, Clock, FilesChanged
from sweep.worker.observer import Observer
from sweep.worker.rank import Rank
from sweep.worker.setup import Setup
from sweep.worker.team import TeamChannel
from sweep.worker.trainer import Crash, Trainer
from sweep.worker.trial import Stopped, Trial

_MAX_ERROR_LENGTH = 2000
_EXPLAINED = (Crash, SweepError)  # their messages say it all, and a traceback would show only us


def train_assignment(
    setup: Setup,
    trainer: Trainer,
    assignment: Assignment,
    link: Link,
    output_to: Callable[[Path], AbstractContextManager[None]],
    observer: Observer | None = None,
) -> None:
    """Trains the trials of `assignment`. `output_to(log)` sends what they print to that file."""
    trials: list[Trial] = []
    unopened = {assigned.number: assigned for assigned in assignment.trials}
    status = message = None
    needs_room = False
    process = os.getpid()
    with ExitStack() as attempts, chdir("."):  # one trial's chdir must not reach the next
        try:
            starts = _choose_stack(setup, trainer, assignment, link)
            unopened = {assigned.number: assigned for assigned, _ in starts}
            observer, clock = observer or Observer(setup), Clock(len(starts))
            team = TeamChannel(link, observer, setup) if setup.spec.nodes > 1 else None
            channel = team or Channel(link, observer)
            for assigned, start in starts:
                paths = setup.paths.trial(assigned.name)
                run = setup.runs[-1] if setup.runs else None
                attempt = Attempt(paths, assigned.attempt, run, claims=not setup.rank)
                if not setup.rank:
                    attempts.callback(attempt.release)
                    _begin(setup, assigned, start, attempt, link)
                opened = (setup, assignment, assigned, start, attempt)
                trials.append(
                    Rank(*opened, team, clock) if team else Trial(*opened, channel, clock)
                )
                del unopened[assigned.number]
            with output_to(trials[0].log_file):
                trainer.train(trials)
        except Stopped:
            pass
        except BaseException as error:
            if os.getpid() != process:
                # A process that the trainer forked is exiting, and must not speak for the worker.
                os._exit(0 if isinstance(error, SystemExit) and not error.code else 1)
            status, message = _explain(error, setup, link)
            needs_room = (
                error.out_of_memory if isinstance(error, Crash) else is_out_of_memory(error)
            )
            if status != "interrupted":
                story = "".join(traceback.format_exception(error)).rstrip()
                for trial in _to_blame(trials):
                    text = str(error) if isinstance(error, _EXPLAINED) else story
                    trial.log(redact(text, setup.spec.secrets()))
                if unopened:
                    traceback.print_exception(error)
    blamed = set(_to_blame(trials))
    for trial in trials:
        ended = trial.ended(status, message) if trial in blamed else trial.ended()
        link.send(ended._replace(out_of_memory=needs_room and trial in blamed))
    for number in unopened:
        link.send(Ended(number, status or "interrupted", error=message))


def _to_blame(trials: list[Trial]) -> list[Trial]:
    """The trials that an error may be due to. Those of other stacks have come to their ends."""
    return [trial for trial in trials if not trial.has_outcome] or trials


def _choose_stack(
    setup: Setup, trainer: Trainer, assignment: Assignment, link: Link
) -> list[tuple[AssignedTrial, ResumePoint]]:
    """Keeps as many trials as stack well and stand at the same step, and declines the rest."""
    offered, width = assignment.trials, 1
    if setup.rank:
        return [(offered[0], ResumePoint(None, [], []))]  # until it hears the chief's
    if len(offered) > 1:
        rounds = math.ceil(assignment.share / trainer.width(offered[0].params))
        width = math.ceil(assignment.share / rounds)
    found = [(assigned, _resume_point(setup, assigned)) for assigned in offered[:width]]
    starts = [
        (assigned, start) for assigned, start in found if start.position == found[0][1].position
    ]
    if len(starts) < len(offered):
        kept = {assigned.number for assigned, _ in starts}
        link.send(Declined([m.number for m in offered if m.number not in kept], width))
    return starts


def _resume_point(setup: Setup, assigned: AssignedTrial) -> ResumePoint:
    paths = setup.paths.trial(assigned.name)
    parent, epoch = assigned.parent or (None, 0)
    known = (max(assigned.journal_epoch, 0 if assigned.void else epoch), assigned.journal_attempt)
    own = find_resume_point(paths, *known, assigned.void, setup.runs or None)
    if own.checkpoint or parent is None or assigned.void:
        return own
    for checkpoint in list_checkpoints(setup.paths.trial(parent)):
        if (checkpoint.epoch, checkpoint.step) == (epoch, 0) and checkpoint.is_intact():
            return ResumePoint(checkpoint, [], own.unusable)
    raise FileNotFoundError(f"its parent's checkpoint of epoch {epoch} is missing or damaged")


def _begin(
    setup: Setup, assigned: AssignedTrial, start: ResumePoint, attempt: Attempt, link: Link
) -> None:
    """Makes the trial's folder ready, and tells the coordinator where the trial stands."""
    paths = setup.paths.trial(assigned.name)
    if assigned.is_extension and (setup.spec.command or not start.checkpoint):
        attempt.keep_own_files(assigned.finished)
    for checkpoint in start.unusable:
        checkpoint.remove()
    if attempt.took_over and paths.log.exists():
        # The attempt before may still have the log open, so leave it a file with no name.
        attempt.publish(partial(shutil.copyfile, paths.log), paths.log)
    if not (assigned.journal_attempt and paths.params.exists()):
        text = params_text(assigned.params)
        attempt.publish(lambda aside: aside.write_text(text), paths.params)
        paths.log.touch()
    damaged = [checkpoint.path.name for checkpoint in start.unusable]
    link.send(Started(assigned.number, start.position[0], start.missed, damaged))


def _explain(error: BaseException, setup: Setup, link: Link) -> tuple[Ending, str | None]:
    """The status that `error` gives its trials, and its message."""
    if isinstance(error, Superseded | FilesChanged):
        return "interrupted", None
    secrets = setup.spec.secrets()
    if isinstance(error, RefusedError):
        link.send(Refused(redact(str(error), secrets), True, error.key))
        return "interrupted", None
    # A save that fails in a `finally` must not hide the error that led there.
    raised = (isinstance(error, DiskFullError) and error.__cause__) or error
    earlier = None if raised.__suppress_context__ else raised.__context__
    after = f", after {describe_error(earlier)}" if earlier else ""
    if is_disk_full(error, setup.paths.root):
        detail = f" A trial could not write{after}" if after else ""
        link.send(Refused(redact(str(DiskFullError(setup.paths.root, detail)), secrets), False))
        return "interrupted", None
    message = (
        str(error) if isinstance(error, _EXPLAINED) else describe_error(error, setup.base) + after
    )
    crashed = isinstance(error, Crash) or not isinstance(error, Exception)
    text = redact(message, secrets)[:_MAX_ERROR_LENGTH].encode(errors="backslashreplace").decode()
    return "crashed" if crashed else "failed", text

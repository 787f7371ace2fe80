"""`sweep.run` and `sweep.confirm`: the commands of those names, for scripts and notebooks."""

import os
import signal
import threading
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from sweep.coordinator.confirming import Confirming, file_to_confirm
from sweep.coordinator.edits import EditError
from sweep.coordinator.run import has_succeeded, run_study
from sweep.errors import InputError, SweepError
from sweep.results.study import Study
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths
from sweep.usercode.saved import open_to_run
from sweep.views.terminal import RunView
from sweep.wording import counted


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    *,
    workers: int | None = None,
    trials: int | None = None,
    epochs: int | None = None,
    dir: str | os.PathLike[str] | None = None,
    retry_failed: bool = False,
    accept_changes: bool = False,
    fresh: bool = False,
    client: Any = None,
    quiet: bool = False,
) -> Study:
    """Starts a study, or carries it on, and returns it. Ctrl-C takes effect once trials have saved.

        study = sweep.run("net.yaml", trials=64)
        print(study.best.params, study.best.score)

    Args:
        sweep: The path of a sweep file, or a dict of the same keys.
        workers: How many processes train at once, in place of the file's `workers`.
        trials: How many configurations to try in total, in place of the file's `trials`.
        epochs: Each trial's budget in total, in place of the file's `epochs`.
        dir: The study's folder. A dict needs this, or a `dir` key.
        retry_failed: Whether to train failed trials again.
        accept_changes: Whether to carry on though the code or the data has changed.
        fresh: Whether to move the old study aside and start a new one.
        client: A Dask Client to train on, in place of the file's `cluster`.
        quiet: Whether to print nothing.

    Raises:
        InputError: The input is bad, a change was refused, or the study is already running.
        SweepError: The study could not finish, or no trial succeeded.
    """
    file = open_to_run(
        sweep, accept_changes, workers=workers, trials=trials, epochs=epochs, dir=dir
    )
    return _or_interrupt(*run_and_show(file, fresh, accept_changes, retry_failed, client, quiet))


def confirm(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    top: int = 3,
    seeds: int = 5,
    workers: int | None = None,
    client: Any = None,
    quiet: bool = False,
) -> Study:
    """Trains a study's leaders again with new seeds. From then on, their means decide its best.

        findings = sweep.confirm("net.yaml").confirmation
        print(findings.held, findings.ranking[0].interval)

    Args:
        study: The study's folder, its sweep file, or the dict that it was run with.
        top: How many of the best configurations to train again.
        seeds: How many new seeds each gets, from 2.
        workers, client, quiet: As for `sweep.run`.

    Raises:
        InputError: The sweep file or the code has changed, or the study is running.
        SweepError: No trial has a score, or a rerun failed.
    """
    return _or_interrupt(*confirm_and_show(study, Confirming(top, seeds), workers, client, quiet))


def confirm_and_show(
    source: str | os.PathLike[str] | Mapping[str, Any],
    confirming: Confirming,
    workers: int | None,
    client: Any = None,
    quiet: bool = False,
) -> tuple[Study, int | None]:
    """As `run_and_show`, for `confirm`."""
    file = file_to_confirm(source, confirming, workers)
    with closing(RunView(file, quiet)) as view:
        try:
            outcome = run_study(file, view, client=client, confirming=confirming)
        except EditError as error:
            advice = "That is for `sweep run`. Use it first, or undo the change, and then confirm."
            raise InputError(f"{error}\n{advice}") from None
    study, reruns = Study(StudyPaths(file.study), outcome.state), outcome.state.reruns
    if outcome.signal:
        return study, outcome.signal
    if not all(trial.has_ended for trial in reruns):
        raise SweepError("The confirmation is not finished. Run it again to continue.")
    if is_decided := all(map(outcome.state.confirmations.is_decided, reruns)):
        view.show_confirmation(study)
    if failed := [trial for trial in reruns if trial.status == "failed"]:
        so = (
            " again, and what keeps failing cannot win" if is_decided else ", so nothing is decided"
        )
        raise SweepError(
            f"{counted(len(failed), 'rerun')} failed{so}. Run "
            f"`sweep confirm` to try again. Trial {failed[0].number}: {failed[0].error}"
        )
    return study, None


def _or_interrupt(study: Study, interruption: int | None) -> Study:
    # In another thread only `sweep stop` interrupts, and the signal would hit the main one.
    if interruption and threading.current_thread() is threading.main_thread():
        signal.raise_signal(interruption)
    return study


def run_and_show(
    file: SweepFile,
    fresh: bool,
    accept_changes: bool,
    retry_failed: bool,
    client: Any = None,
    quiet: bool = False,
) -> tuple[Study, int | None]:
    """Runs the study of `file` with its display. The other arguments are those of `run`.

    Returns the study, and the number of the signal that interrupted the run, if one did.
    """
    with closing(RunView(file, quiet)) as view:
        outcome = run_study(file, view, fresh, accept_changes, retry_failed, client)
    study = Study(StudyPaths(file.study), outcome.state)
    view.summarize(study)
    if not (outcome.signal or outcome.stop_rule or has_succeeded(outcome.state)):
        trials = outcome.state.trials[::-1]
        if not outcome.state.wanted:
            raise SweepError("The imported trials use up all of `trials`. Raise it to train any.")
        is_pruned = any(trial.status == "pruned" and trial.current for trial in trials)
        cause = "it was pruned before it had a score." if is_pruned else "it diverged."
        errors = (trial.error for trial in trials if trial.error)
        raise SweepError(f"No trial succeeded. The last: {next(errors, cause)}")
    return study, outcome.signal

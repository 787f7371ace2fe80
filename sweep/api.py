"""`sweep.run`: the command line's `run`, for scripts and notebooks."""

import os
import signal
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from sweep.coordinator.run import has_succeeded, run_study
from sweep.errors import SweepError
from sweep.results.study import Study
from sweep.spec.file import SweepFile
from sweep.store.owner import open_sweep_file
from sweep.store.paths import StudyPaths
from sweep.views.terminal import RunView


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
    file = open_sweep_file(sweep, workers=workers, trials=trials, epochs=epochs, dir=dir)
    study, interruption = run_and_show(file, fresh, accept_changes, retry_failed, client, quiet)
    if interruption:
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

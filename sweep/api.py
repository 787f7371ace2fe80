"""`sweep.run`: the command line's `run`, for scripts and notebooks."""

import os
import signal
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from sweep.coordinator.run import has_succeeded, run_study
from sweep.errors import SweepError
from sweep.results.study import Study
from sweep.spec.file import SweepFile, read_sweep_file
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
    """Starts the study of a sweep file or dict, or carries it on.

    `client` is a Dask Client to train on, in place of the file's `cluster`.

    Raises InputError for bad input or a refused change, and SweepError if the study could not
    finish or no trial succeeded. Ctrl-C and SIGTERM take effect once the trials have saved.
    """
    file = read_sweep_file(sweep, workers=workers, trials=trials, epochs=epochs, dir=dir)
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
    """The study, and the signal that interrupted its run."""
    with closing(RunView(file, quiet)) as view:
        outcome = run_study(file, view, fresh, accept_changes, retry_failed, client)
    study = Study(StudyPaths(file.study), outcome.state)
    view.summarize(study)
    if not (outcome.signal or outcome.stop_rule or has_succeeded(outcome.state)):
        errors = (trial.error for trial in reversed(outcome.state.trials) if trial.error)
        raise SweepError(f"No trial succeeded. The last: {next(errors, 'it diverged.')}")
    return study, outcome.signal

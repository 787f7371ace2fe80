"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sweep.errors import InputError
from sweep.results.study import Study
from sweep.results.trial import TrialResult

StudyArgument = Annotated[
    Path, Argument(metavar="STUDY", help="The study's folder, or its sweep file.")
]
TrialArgument = Annotated[
    str | None, Argument(metavar="TRIAL", help="A trial's number, or best (the default).")
]
EpochOption = Annotated[str, Option(help="Which checkpoint: best, latest or a number.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, for programs.")]


def find_trial(study: Study, trial: str | None) -> TrialResult:
    """The trial that a TRIAL argument names: a number, or the best for "best" and None."""
    if trial is None or trial == "best":
        return study.best
    if not trial.isdecimal():
        raise InputError(f"TRIAL is a trial's number or best, got {trial!r}.")
    try:
        return study[int(trial)]
    except IndexError as error:
        raise InputError(str(error)) from None

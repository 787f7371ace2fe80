"""The commands that only read a study."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

StudyArgument = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The study's folder, or its sweep file.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def status(study: StudyArgument, as_json: Json = False) -> None:
    """Show how a study stands."""
    from sweep.results.study import load

    print(json.dumps(Counter(trial.status for trial in load(study).state.trials)))


def best(study: StudyArgument, as_json: Json = False) -> None:
    """Show the best trial."""
    from sweep.results.study import load

    print(json.dumps(load(study).best.params))


def logs(study: StudyArgument, trial: int) -> None:
    """Print a trial's log."""
    from sweep.results.study import load

    print(load(study)[trial].paths.log.read_text(errors="replace"))


COMMANDS = [status, best, logs]

"""The commands that only read a study."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweep.errors import InputError

if TYPE_CHECKING:
    from sweep.results.study import Study
    from sweep.results.trial import TrialResult

StudyArgument = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The study's folder, or its sweep file.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def status(
    study: StudyArgument,
    as_json: Json = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Follow the run until it ends.")
    ] = False,
) -> None:
    """Show how a study stands."""
    from sweep.results.study import load
    from sweep.views.overview import Tracker

    if watch and as_json:
        raise InputError("--watch is for people and --json for programs. Give one of them.")
    if not watch:
        gc.disable()  # a large study is millions of objects, and none of them is garbage
    found = load(study)
    if watch and found.live:
        from sweep.views import following

        following.watch(found.paths)
        found = load(found.dir)
    overview = Tracker(found.state).overview()
    if as_json:
        from sweep.views.records import status_json

        print(status_json(found, overview))
    else:
        from sweep.views.panels import status_picture
        from sweep.views.screen import Screen

        screen = Screen()
        screen.print(status_picture(screen, found, overview))


def best(study: StudyArgument, as_json: Json = False) -> None:
    """Show the best trial, and how to load it."""
    from sweep.results.study import load
    from sweep.views.overview import Leader

    found = load(study)
    leader = Leader.of(found.state, found.best.record)
    if as_json:
        from sweep.views.records import best_json

        print(best_json(found, leader))
    else:
        from sweep.views.best import best_picture
        from sweep.views.screen import Screen

        screen = Screen()
        screen.print(best_picture(screen, found, leader))


def logs(
    study: StudyArgument,
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="A trial's number, or best.")],
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the trial ends.")
    ] = False,
) -> None:
    """Print what a trial wrote."""
    from sweep.results.study import load
    from sweep.views.following import read_log, wait_for_trial

    found = load(study)
    if follow and trial.isdecimal():
        found = wait_for_trial(found, int(trial))
    chosen = find_trial(found, trial)
    is_empty = True
    for text in read_log(found, chosen.number, follow):
        print(text, end="", flush=True)
        is_empty = False
    if is_empty:
        print(f"Trial {chosen.number} has written nothing.", file=sys.stderr)


def find_trial(study: "Study", trial: str) -> "TrialResult":
    """The one that a command's TRIAL argument names."""
    if trial == "best":
        return study.best
    if not trial.isdecimal():
        raise InputError(f"TRIAL is a trial's number or best, got {trial!r}.")
    try:
        return study[int(trial)]
    except IndexError as error:
        raise InputError(str(error)) from None


COMMANDS = [status, best, logs]

"""The commands that only read a study."""

import gc
import sys
from typing import Annotated

from typer import Option

from sweep.cli.arguments import JsonOption, StudyArgument, TrialArgument, find_trial
from sweep.errors import InputError
from sweep.results.study import load
from sweep.views.following import read_log, wait_for_trial, watch_run
from sweep.views.json_output import best_json, status_json
from sweep.views.panels import status_lines
from sweep.views.screen import Screen
from sweep.views.text import say


def status(
    source: StudyArgument,
    as_json: JsonOption = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Follow the run until it ends.")] = False,
) -> None:
    """Show how a study stands."""
    if watch and as_json:
        raise InputError("--watch is for people and --json for programs. Give one of them.")
    if not watch:
        gc.disable()  # a large study is millions of objects, and none of them is garbage
    study = load(source)
    if watch and study.live:
        study = watch_run(study)
    if as_json:
        print(status_json(study))
    else:
        screen = Screen()
        screen.print(status_lines(screen, study))


def best(source: StudyArgument, as_json: JsonOption = False) -> None:
    """Show the best trial, and how to load it."""
    from sweep.views.best import best_lines  # it imports NumPy

    study = load(source)
    if as_json:
        print(best_json(study))
    else:
        screen = Screen()
        screen.print(best_lines(screen, study))


def logs(
    source: StudyArgument,
    trial: TrialArgument = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing until the trial ends.")
    ] = False,
) -> None:
    """Print what a trial wrote."""
    study = load(source)
    if follow and trial and trial.isdecimal():
        study = wait_for_trial(study, int(trial))
    chosen = find_trial(study, trial)
    is_empty = True
    for text in read_log(chosen, follow):
        say(text, end="")
        is_empty = False
    if is_empty:
        print(f"Trial {chosen.number} has written nothing.", file=sys.stderr)

"""The commands that look after studies on the disk: `list` and `clean`."""

import gc
from pathlib import Path
from typing import Annotated

from rich import filesize
from typer import Argument, Option

from sweep.cli.arguments import JsonOption, StudyArgument
from sweep.results.finding import find_studies
from sweep.results.study import load
from sweep.views.listing import listing_json, listing_lines, study_record
from sweep.views.screen import Screen
from sweep.views.text import say
from sweep.wording import counted


def list_studies(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to look.")] = Path(),
    as_json: JsonOption = False,
) -> None:
    """List the studies below a folder. Each has its state, best score and size."""
    gc.set_threshold(1_000_000)  # a large study is millions of objects, and few are garbage
    records = list(map(study_record, find_studies(folder)))
    if as_json:
        print(listing_json(records))
    elif records:
        Screen().print(listing_lines(records))
    else:
        say(f"There is no study below {folder.absolute()}.")


def clean(
    source: StudyArgument,
    keep: Annotated[int, Option(min=1, help="How many of the best keep their checkpoints.")] = 3,
    yes: Annotated[
        bool, Option("--yes", help="Remove them. Without this, only show their size.")
    ] = False,
) -> None:
    """Remove the checkpoints of all but the best trials."""
    from sweep.coordinator import cleaning

    study = load(source)
    surplus = (
        cleaning.clean(study.paths, keep)
        if yes
        else cleaning.find_surplus(study.paths, study.state, keep)
    )
    if not (surplus.trials or surplus.size):
        say("There is nothing to free.")
        return
    size = filesize.decimal(surplus.size)
    what = f"{size}: the checkpoints of {counted(len(surplus.trials), 'trial')}"
    say(f"Freed {what}." if yes else f"This would free {what}.")
    if surplus.kept:
        say(f"The best keep theirs: {', '.join(f'trial {t.number}' for t in surplus.kept)}.")
    if surplus.unfinished:
        say(
            f"So do those that may still go on from theirs: {counted(surplus.unfinished, 'trial')}."
        )
    say("Scores, curves and logs stay." + " Add --yes to go ahead." * (not yes))

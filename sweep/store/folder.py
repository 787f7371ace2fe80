"""Which files in a study's folder are the study's. The user's are never changed or moved."""

import itertools
import re
import shutil
from pathlib import Path

from sweep.errors import InputError
from sweep.store.paths import WORKERS_LOG_HEADING, StudyPaths, begins_with

REPORT_POLICY = b"""<meta http-equiv="Content-Security-Policy" content="default-src 'none';"""
_LEFTOVER = re.compile(
    r"\.\d+\.((results|history)\.parquet|journal\.jsonl|preparation\.json)|\.opened"
    r"|\.cluster-[0-9a-f]{12}(-ended)?"
)
# What a folder of one of these names holds, if it is the study's.
_CONTENTS = {"tensorboard": r"\.written\.json|.*_[0-9a-f]{8,32}", "slurm": r"\d+\.log"}


def check_unclaimed(paths: StudyPaths, fresh: bool) -> None:
    """Raises InputError unless a new study can begin in this folder, which has no journal.

    With `fresh`, what an earlier study left there may be moved aside.
    """
    if paths.trials.exists() and paths.lock.exists():
        if fresh:
            return
        raise InputError(
            f"{paths.trials} holds the trials of a study whose {paths.journal.name} is missing or "
            "empty. Put that back, or start again with --fresh, which moves them aside."
        )
    for path in _reserved(paths):
        if path.exists() and not (path == paths.provenances and paths.lock.exists()):
            raise InputError(f"{path} exists but is not part of a study. Choose another --dir.")


def is_report(path: Path) -> bool:
    """Whether `sweep report` wrote this file."""
    with path.open("rb") as file:
        return REPORT_POLICY in file.read(2048)


def remove_leftovers(paths: StudyPaths) -> None:
    """Removes the temporary files of a run. Only the holder of the lock may call this."""
    for path in paths.root.iterdir():
        if _LEFTOVER.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


def move_aside(paths: StudyPaths) -> Path:
    """Moves the study's own files to NAME.old-N beside its folder, and returns that."""
    root = paths.root.resolve()
    folders = (root.with_name(f"{root.name}.old-{number}") for number in itertools.count(1))
    # A move that was killed halfway is taken up again.
    aside = next(f for f in folders if not f.exists() or (f / ".moving").exists())
    aside.mkdir(exist_ok=True)
    (aside / ".moving").touch()
    # The journal goes last, so that no trial is ever left here without it.
    for path in own_paths(paths):
        if path.exists() and not (aside / path.name).exists():
            path.rename(aside / path.name)
    (aside / ".moving").unlink()
    return aside


def own_paths(paths: StudyPaths) -> list[Path]:
    """The files and folders that are the study's if they exist, ending with the journal."""
    return [*filter(_is_derived, paths.root.iterdir()), *_reserved(paths), paths.journal]


def _reserved(paths: StudyPaths) -> list[Path]:
    """The names that every study takes for itself."""
    tables = [paths.results, paths.history, paths.preparation]
    return [*tables, paths.provenances, paths.init_from, paths.requests, paths.trials]


def _is_derived(path: Path) -> bool:
    """Whether sweep made this, of the names that may as well be the user's."""
    if path.name in _CONTENTS and path.is_dir():
        return all(re.fullmatch(_CONTENTS[path.name], each.name) for each in path.iterdir())
    if re.fullmatch(r"workers(-\d+)?\.log", path.name):
        return begins_with(path, WORKERS_LOG_HEADING)
    return bool(re.fullmatch(r"report(-\d+)?\.html", path.name)) and is_report(path)


def report_path(paths: StudyPaths) -> Path:
    """Where the study's report goes: report.html, unless the user has a file of that name."""
    others = (paths.root / f"report-{number}.html" for number in itertools.count(2))
    choices = itertools.chain([paths.report], others)
    return next(path for path in choices if not path.exists() or is_report(path))

"""Which sweep file a study belongs to, so that two never share one by accident.

The journal names its sweep file relative to the study, which stays true when both move together.
"""

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.protocol import RunEvent
from sweep.spec.file import SweepFile, read_sweep_file
from sweep.store.journal import last_run
from sweep.store.paths import StudyPaths, display_path


def open_sweep_file(source: str | os.PathLike[str] | Mapping[str, Any], **flags: Any) -> SweepFile:
    """As `read_sweep_file`, but a file that names no folder gets one that no other file has."""
    file = read_sweep_file(source, **flags)
    if file.document is None or file.spec.dir is not None or file.is_dir_given:
        return file
    path, free = file.document.path, None
    for folder in _candidates(file.study, path):
        owner = _owner_of(folder)
        if owner is not None and _is(owner, path):
            return replace(file, study=folder)
        # A study whose file is gone goes to the file of the same name, which has moved.
        if free is None and (owner is None or not owner.exists()):
            free = folder
        if not folder.exists() and folder != file.study:
            break
    return replace(file, study=free or folder)


def check_owner(file: SweepFile, is_reading: bool = False) -> None:
    """Raises InputError if the study in `file.study` is that of another sweep file."""
    owner = _owner_of(file.study)
    if owner is None or file.document is None or _is(owner, file.document.path):
        return
    if not owner.exists() and not (is_reading and _differs(file)):
        return
    # Whoever types --dir beside the owner means it, as when trying a variant of the file.
    if file.is_dir_given and owner.parent.resolve() == file.base.resolve():
        return
    cure = (
        f"To read it all the same, name the folder: {display_path(file.study)}"
        if is_reading
        else "Give this file a `dir` of its own. --accept-changes hands the study over to it."
    )
    whose = display_path(owner)
    raise InputError(
        f"{display_path(file.study)} is the study of {whose}, not of this file. {cure}"
    )


def owner_name(file: SweepFile) -> str | None:
    """The name of the study's sweep file, to record. A guest with --dir is not its owner."""
    owner = _owner_of(file.study)
    is_guest = file.document is None or file.is_dir_given
    if is_guest and owner and owner.is_file() and owner.parent.resolve() == file.base.resolve():
        return owner.name
    return file.document.path.name if file.document else None


def _candidates(usual: Path, file: Path) -> Iterator[Path]:
    """runs/NAME, then runs/FOLDER-NAME, then that with a number."""
    yield usual
    name = f"{file.resolve().parent.name}-{usual.name}"
    yield usual.with_name(name)
    for number in itertools.count(2):
        yield usual.with_name(f"{name}-{number}")


def _owner_of(study: Path) -> Path | None:
    """The study's sweep file, or only its folder if the journal is of format 1."""
    run: RunEvent | None = last_run(StudyPaths(study).journal)
    if run is None or run.get("owner", "") is None:
        return None
    return Path(os.path.normpath(study.resolve() / run["base"] / (run.get("owner") or "")))


def _is(owner: Path, file: Path) -> bool:
    return owner.exists() and (owner.samefile(file) or owner.samefile(file.absolute().parent))


def _differs(file: SweepFile) -> bool:
    """Whether the study last ran with another trainer or space than this file's."""
    run = last_run(StudyPaths(file.study).journal)
    stored = file.spec.for_journal()
    keys = ("model", "function", "command", "data", "params")
    return run is not None and any(run["spec"][key] != stored[key] for key in keys)

"""The project's other files, around a program whose reading Python cannot see.

A shell script may read any of them, and do without one in silence. So each run lists them, and a
copy of that run gets them all as they were, or is refused.
"""

import json
import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sweep.store.files import replacing
from sweep.usercode.project import Project, walk_project

_MOST_FILES, _MOST_BYTES = 1000, 2**28
UNLISTED = "files that the study did not list"

Surroundings = dict[str, list[int] | None]  # by label, the size and date of each that can be copied


def list_surroundings(
    project: Project, folders: Iterable[Path], known: Container[str], listing: Path
) -> None:
    """Writes to `listing` what is in these `folders`, but for the `known` labels."""
    entries = (each for folder in sorted(folders) for each in _entries(project, folder, known))
    found = dict(islice(entries, _MOST_FILES))
    listing.write_text(json.dumps(found | ({UNLISTED: None} if next(entries, None) else {})))


def copy_surroundings(surroundings: Surroundings, original: Path, base: Path) -> list[str]:
    """Copies what `base` lacks from `original`. Gives the labels that it could not, as they were.

    They are not linked, since the program may write to any of them.
    """
    lacking, room = [], _MOST_BYTES
    for label, stamp in sorted(surroundings.items(), key=lambda entry: entry[1] or []):
        if (copy := base / label).exists():
            continue
        if stamp and stamp[0] <= room and stamp == _stamp(original / label):
            room -= stamp[0]
            copy.parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError), replacing(copy) as aside:
                shutil.copy2(original / label, aside)
        if not copy.exists():
            lacking.append(label)
    return sorted(lacking)


def _entries(
    project: Project, folder: Path, known: Container[str]
) -> Iterator[tuple[str, list[int] | None]]:
    for here, folders, names in walk_project(folder):
        links = [name for name in folders if os.path.islink(here / name)]  # noqa: PTH114 (never raises)
        for name in (*names, *links):
            label, stamp = project.label(here / name), _stamp(here / name)
            is_left_out = label in known or name == ".git" or project.is_ignored(label)
            if (stamp or name in links) and not is_left_out:
                yield label, stamp


def _stamp(path: Path) -> list[int] | None:
    with suppress(OSError):
        if path.is_file():
            return [(status := path.stat()).st_size, status.st_mtime_ns]
    return None

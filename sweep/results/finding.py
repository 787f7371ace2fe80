"""Finds the studies below a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sweep.errors import InputError
from sweep.store.paths import StudyPaths, begins_with


def find_studies(folder: Path) -> Iterator[StudyPaths]:
    """Each study in or below `folder`, by name. Hidden folders and environments are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    seen = set()
    # Links are followed, since `runs` often leads to a larger disk.
    for root, folders, files in os.walk(folder.absolute(), followlinks=True):
        paths = StudyPaths(Path(root))
        if (real := paths.root.resolve()) in seen or "pyvenv.cfg" in files:
            folders.clear()
            continue
        seen.add(real)
        inner = []
        with suppress(OSError):
            if paths.journal.name in files and begins_with(paths.journal, b'{"format":'):
                inner = [paths.trials.name, paths.provenances.name, paths.tensorboard.name]
                yield paths
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in inner)

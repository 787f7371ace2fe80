"""A checkpoint that several ranks save.

Each rank fills a folder of its own, since two processes that write one file tear it. The chief then
merges those. Where ranks gave one name to different contents, the lowest rank's takes the name and
the others stay in their own folders, so that each rank can be given back what it saved.
"""

import filecmp
import os
from contextlib import suppress
from pathlib import Path


def part_of(checkpoint: Path, rank: int) -> Path:
    """The folder that `rank` fills."""
    return checkpoint / f".rank-{rank}"


def merge_part(part: Path, whole: Path) -> None:
    """Moves what is in `part` into `whole`, except where that has other contents by that name."""
    for own in list(part.iterdir()):
        if not os.path.lexists(taken := whole / own.name):
            own.rename(taken)
        elif _are_folders(own, taken):
            merge_part(own, taken)
        elif own.is_file() and taken.is_file() and filecmp.cmp(own, taken, shallow=False):
            own.unlink()
    with suppress(OSError):  # it is not empty
        part.rmdir()


def link_over(part: Path, whole: Path, view: Path) -> None:
    """Fills the folder `view` with links to what is in `whole`, or in `part` if that has it."""
    for name in {path.name for folder in (part, whole) for path in folder.iterdir()}:
        own, shared = part / name, whole / name
        if _are_folders(own, shared):
            (view / name).mkdir()
            link_over(own, shared, view / name)
        else:
            (view / name).symlink_to(own if os.path.lexists(own) else shared)


def _are_folders(*paths: Path) -> bool:
    return all(path.is_dir() and not path.is_symlink() for path in paths)

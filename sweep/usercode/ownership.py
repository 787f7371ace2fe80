"""The one answer to "is this the user's code?": it is, unless something installed it."""

import csv
import os
import sys
import sysconfig
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import sweep

_INSTALLED = tuple(
    f"{Path(folder).resolve()}{os.sep}"
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        str(Path(sweep.__file__).parent),
        str(Path(sweep.__file__).with_name("models")),  # a link, in a checkout
    )
)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


@cache
def is_user_file(file: str | Path) -> bool:
    """False for a file of Python, of sweep or of an installed library, and for `<string>`."""
    if str(file).startswith("<"):
        return False
    path = Path(file).resolve()
    if str(path).startswith(_INSTALLED) or _PACKAGE_FOLDERS.intersection(path.parts):
        return False
    # `pip install --target` can put a library anywhere, and records its files beside them.
    return not any(
        path.relative_to(folder).parts[0] in _installed_in(folder) for folder in path.parents
    )


def is_user_module(name: str) -> bool:
    """Whether the module `name`, imported or not, is the user's. One that is nowhere may be."""
    top = name.partition(".")[0]
    if top == "__main__":
        return True
    found = getattr(sys.modules.get(top), "__spec__", None) or PathFinder.find_spec(top)
    if found is None or found.origin in ("built-in", "frozen"):
        return top not in sys.stdlib_module_names
    place = found.origin or next(iter(found.submodule_search_locations or ()), None)
    return place is None or is_user_file(place)


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The names in `folder` that an installer's records claim."""
    records = (record.read_text() for record in folder.glob("*.dist-info/RECORD"))
    rows = (row for record in records for row in csv.reader(record.splitlines()))
    return frozenset(row[0].partition("/")[0] for row in rows if row)

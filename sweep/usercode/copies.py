"""The study's copies of the user's files, and the short diff that a refusal shows.

Source is copied exactly. A settings file is copied with its credentials masked, and only for diffs.
"""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sweep.spec.credentials import is_secret_name, redact
from sweep.store.paths import StudyPaths
from sweep.usercode.project import is_source

_SETTINGS = (".cfg", ".conf", ".gin", ".ini", ".json", ".toml", ".yaml", ".yml")
_LARGEST_SOURCE, _LARGEST_SETTINGS = 2**21, 2**16
_DIFF_LINES, _DIFF_WIDTH = 10, 160


def save_copy(paths: StudyPaths, run: int, label: str, content: bytes | None) -> None:
    """Keeps `content` as run number `run` saw the file `label`."""
    if content is not None:
        (copy := _copy_path(paths, run, label)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)


def content_to_copy(path: Path, secrets: Sequence[str]) -> bytes | None:
    """What the study keeps of this file, or None for data and for a file of credentials."""
    with suppress(OSError, UnicodeError):
        size = path.stat().st_size
        if is_source(path) and size <= _LARGEST_SOURCE:
            return path.read_bytes()
        is_private = path.name.startswith(".") or is_secret_name(path.stem.removesuffix("s"))
        if path.suffix.lower() in _SETTINGS and size <= _LARGEST_SETTINGS and not is_private:
            return redact(path.read_text("utf-8"), secrets).encode()
    return None


def last_copy(paths: StudyPaths, runs: int, label: str) -> bytes | None:
    """The latest copy of the file `label` that any of the first `runs` runs made."""
    copies = (_copy_path(paths, run, label) for run in range(runs, 0, -1))
    return next((copy.read_bytes() for copy in copies if copy.is_file()), None)


def short_diff(label: str, old: bytes, new: bytes, secrets: Sequence[str]) -> Iterator[str]:
    """The first lines that differ, with any credentials masked."""
    before, after = (redact(each.decode(errors="replace"), secrets) for each in (old, new))
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[
        2:
    ]
    for line in lines[:_DIFF_LINES]:
        is_heading = line.startswith("@@")
        yield (
            f"{label}:{line.split()[2][1:].partition(',')[0]}" if is_heading else line[:_DIFF_WIDTH]
        )
    if len(lines) > _DIFF_LINES:
        yield "..."


def _copy_path(paths: StudyPaths, run: int, label: str) -> Path:
    parts = Path(label).parts
    return paths.source_copy(run).joinpath(*("_parent" if part == ".." else part for part in parts))

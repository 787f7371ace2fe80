"""The pictures that a trial has drawn."""

from contextlib import suppress
from pathlib import Path

from sweep.store.paths import TrialPaths

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_BYTES = 24


def list_pictures(trial: TrialPaths) -> list[Path]:
    """The PNG files in the trial's pictures folder, except any that are still being written."""
    return [path for path in sorted(trial.pictures.glob("[!.]*.png")) if _is_png(path)]


def _is_png(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        return len(header) == _HEADER_BYTES and header.startswith(_SIGNATURE)
    return False

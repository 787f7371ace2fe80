"""Which files make up a folder of images. Its loader and its fingerprint must agree on that."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def is_image(name: str) -> bool:
    """Whether a file's name says that it is an image."""
    return name.lower().endswith(SUFFIXES)


def visible_files(folder: Path | str) -> list[str]:
    """The files at any depth in `folder`, relative to it and sorted, less the hidden ones."""
    return sorted(_walk(os.fspath(folder), "", frozenset()))


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:  # a link that leads back up
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "Thumbs.db", "desktop.ini"):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
        else:
            yield prefix + entry.name

"""Zalando's Fashion-MNIST: 70,000 pictures of clothing, 28 x 28 pixels, in ten classes."""

from pathlib import Path
from typing import Any

from sweep.models.datasets import _idx

REVISION = 1
DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def load(path: Path | None = None) -> dict[str, Any]:
    """The images in `path`, a folder of the four IDX files, or else Debian's or Keras's copy."""
    return _idx.load(path or (DEBIAN if DEBIAN.is_dir() else None), "fashion_mnist")


def is_local(path: Path | None = None) -> bool:
    """Whether `load(path)` finds the files on this machine, and so needs no Keras."""
    return path is not None or DEBIAN.is_dir()

"""MNIST, by LeCun, Cortes and Burges: 70,000 handwritten digits of 28 x 28 pixels."""

from pathlib import Path
from typing import Any

from sweep.models.datasets import _idx

REVISION = 1


def load(path: Path | None = None) -> dict[str, Any]:
    """The images in `path`, a folder of the four IDX files, or else Keras's download."""
    return _idx.load(path, "mnist")


def is_local(path: Path | None = None) -> bool:
    """Whether `load(path)` finds the files on this machine, and so needs no Keras."""
    return path is not None

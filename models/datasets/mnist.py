"""MNIST, by LeCun, Cortes and Burges: 70,000 handwritten digits of 28 x 28 pixels."""

from pathlib import Path
from typing import Any

from sweep.models.datasets import _idx

REVISION = 1


def load(path: Path | None = None) -> dict[str, Any]:
    return _idx.load(path, "mnist")


def is_local(path: Path | None = None) -> bool:
    return path is not None

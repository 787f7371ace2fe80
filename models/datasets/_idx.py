"""Images and labels in MNIST's layout: four IDX files, gzipped or not."""

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sweep import InputError

KEY = ("data", "path")
VALIDATION = 5000


def load(folder: Path | None, keras_name: str) -> dict[str, Any]:
    """The images in `folder`, or else those that `keras.datasets` has as `keras_name`.

    The first training images are held out for validation.
    """
    if folder is None:
        import keras

        train, test = getattr(keras.datasets, keras_name).load_data()
    else:
        train = _read(folder, "train-images", 3), _read(folder, "train-labels", 1)
        test = _read(folder, "t10k-images", 3), _read(folder, "t10k-labels", 1)
    held_out = min(VALIDATION, len(train[1]) // 12)
    return {
        "train": _scaled(train[0][held_out:], train[1][held_out:]),
        "validation": _scaled(train[0][:held_out], train[1][:held_out]),
        "test": _scaled(*test),
        "task": "classify",
    }


def _scaled(images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.divide(images, 255, dtype=np.float32)[..., None], labels


def _read(folder: Path, stem: str, rank: int) -> np.ndarray:
    names = [f"{stem}{mark}idx{rank}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise InputError(f"{folder} has no {names[0]} or {names[1]}. Name the files' folder.", KEY)
    damaged = InputError(f"{path} is not a whole IDX file. Download it again.", KEY)
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):  # browsers often unpack a file and keep its name
        try:
            content = gzip.decompress(content)
        except (EOFError, OSError, zlib.error):
            raise damaged from None
    shape = [int.from_bytes(content[4 * axis : 4 * axis + 4]) for axis in range(1, rank + 1)]
    start = 4 * (rank + 1)
    if content[:4] != bytes([0, 0, 8, rank]) or len(content) != start + math.prod(shape):
        raise damaged
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)

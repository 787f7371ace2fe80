"""scikit-learn's copy of Alpaydin and Kaynak's 1,797 handwritten digits, of 8 x 8 pixels."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

REVISION = 1
HELD_OUT = 300  # for validation, and again for test


def load() -> dict[str, Any]:
    """The digits as images with values from 0 to 1, in a fixed split."""
    # Importing scikit-learn would take longer than a whole trial, so read its file directly.
    package = find_spec("sklearn")
    assert package and package.origin
    rows = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", delimiter=",")
    rows = np.random.RandomState(0).permutation(rows)  # a generator whose output never changes
    x, y = (rows[:, :-1] / 16).astype(np.float32).reshape(-1, 8, 8, 1), rows[:, -1].astype(np.int32)
    return {
        "train": (x[2 * HELD_OUT :], y[2 * HELD_OUT :]),
        "validation": (x[:HELD_OUT], y[:HELD_OUT]),
        "test": (x[HELD_OUT : 2 * HELD_OUT], y[HELD_OUT : 2 * HELD_OUT]),
        "task": "classify",
    }

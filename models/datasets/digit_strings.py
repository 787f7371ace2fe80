"""Generated from `digits`: lines of two to four digits, unevenly spaced. Labels end in -1s."""

from typing import Any

import numpy as np

from sweep.models.datasets import digits

REVISION = 1
LINES = {"train": 2000, "validation": 300, "test": 300}
LONGEST = 4
WIDEST_GAP = 2


def load() -> dict[str, Any]:
    """Images of lines, each with its digits as a row that is padded with -1."""
    # Each part draws on the same part of `digits`, so no handwriting is in two of them.
    source, random = digits.load(), np.random.default_rng(0)
    parts = {name: _write(count, random, *source[name]) for name, count in LINES.items()}
    return {**parts, "outputs": 10}


def _write(
    count: int, random: np.random.Generator, images: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    lines = np.zeros((count, 8, LONGEST * (8 + WIDEST_GAP), 1), np.float32)
    strings = np.full((count, LONGEST), -1, np.int32)
    for line, string in zip(lines, strings, strict=True):
        chosen = random.integers(len(labels), size=random.integers(2, LONGEST + 1))
        string[: len(chosen)] = labels[chosen]
        right = 0
        for image in images[chosen]:
            right += 8 + int(random.integers(WIDEST_GAP + 1))
            line[:, right - 8 : right, 0] = image.reshape(8, 8)
    return lines, strings

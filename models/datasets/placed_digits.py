"""Generated from `digits`: each one turned by quarter turns and put in one of nine positions."""

from typing import Any

import numpy as np

from sweep.models.datasets import digits

REVISION = 1
HEADS = {"digit": 10, "position": 9, "rotation": 4}
COPIES = 6
SPACING = 2  # pixels between positions


def load() -> dict[str, Any]:
    """Images, each with its `digit`, `position` and `rotation`."""
    # Each part draws on the same part of `digits`, so no handwriting is in two of them.
    source, random = digits.load(), np.random.default_rng(0)
    parts = {name: _place(random, *source[name]) for name in ("train", "validation", "test")}
    return {**parts, "outputs": HEADS}


def _place(
    random: np.random.Generator, images: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    images, labels = np.tile(images.reshape(-1, 8, 8), (COPIES, 1, 1)), np.tile(labels, COPIES)
    positions = random.integers(HEADS["position"], size=len(labels))
    rotations = random.integers(HEADS["rotation"], size=len(labels))
    side = 8 + 2 * SPACING
    canvases = np.zeros((len(labels), side, side, 1), np.float32)
    for canvas, image, position, turns in zip(canvases, images, positions, rotations, strict=True):
        top, left = position // 3 * SPACING, position % 3 * SPACING
        canvas[top : top + 8, left : left + 8, 0] = np.rot90(image, turns)
    return canvases, {"digit": labels, "position": positions, "rotation": rotations}

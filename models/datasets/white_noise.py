"""Generated: the spike counts of four simulated retinal cells that watch white noise.

One known filter looks at every second position. Each cell sums the rectified outputs near its
centre, and fires as a Poisson process at that rate.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

REVISION = 1
FRAMES = {"train": 12000, "validation": 2000, "test": 2000}
SIDE, WINDOW, STRIDE = 12, 4, 2
CENTRES = [(1, 1), (1, 3), (3, 1), (3, 3)]  # of the cells, counted in filter positions


def load() -> dict[str, Any]:
    """Frames of noise, each with the cells' spike counts."""
    random = np.random.default_rng(0)
    return {**{name: _record(count, random) for name, count in FRAMES.items()}, "task": "regress"}


def true_filter() -> np.ndarray:
    """A bright centre and a dark surround, off-centre so that a flipped estimate does not match."""
    pattern = _bump(WINDOW, (1.2, 1.8), 1.0) - 0.4 * _bump(WINDOW, (1.8, 1.4), 2.0)
    return pattern / np.linalg.norm(pattern)


def _bump(side: int, centre: tuple[float, float], radius: float) -> np.ndarray:
    rows, columns = np.indices((side, side))
    return np.exp(-((rows - centre[0]) ** 2 + (columns - centre[1]) ** 2) / (2 * radius**2))


def _record(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    stimulus = random.standard_normal((count, SIDE, SIDE), np.float32)
    windows = sliding_window_view(stimulus, (WINDOW, WINDOW), axis=(1, 2))[:, ::STRIDE, ::STRIDE]
    subunits = np.maximum(np.tensordot(windows, true_filter(), 2), 0)
    pooling = np.stack([_bump(subunits.shape[1], centre, 0.8) for centre in CENTRES], axis=-1)
    rates = np.logaddexp(0, 2 * np.tensordot(subunits, pooling, 2) - 2)
    return stimulus[..., None], random.poisson(rates).astype(np.float32)

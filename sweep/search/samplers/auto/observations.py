"""Chooses the results that the model learns from, and puts them on a scale that suits it."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sweep.search.samplers.auto.coordinates import Array
from sweep.search.samplers.auto.penalty import penalized
from sweep.search.samplers.auto.process import Indices
from sweep.search.samplers.auto.table import Rows

_MOST = 120  # the model's cost grows with the cube of this
_ENOUGH_TO_COMPARE = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly, however many there are


class Observations(NamedTuple):
    """Arrays with an entry for each result. The best trials come first."""

    trials: Indices  # the trial's number
    points: Array
    progress: Array  # the log of the epoch, from -0.5 at the first to 0.5 at the furthest
    merits: Array  # larger is better
    start: float  # the progress of a new trial's first result
    horizon: float  # the furthest progress that enough trials have made to be compared there


def observe(ended: Rows, weights: Array) -> Observations:
    """The first and latest results of the best trials, of the newest, and of a spread of the rest.

    There is one of `weights` for each objective.
    """
    ended = penalized(ended) if len(weights) == 1 else _blended(ended, weights)
    best = np.lexsort((-ended["merit"], -ended["epoch"]))
    newest = np.arange(len(ended))[::-1]
    spread = np.argsort(np.arange(len(ended)) * _GOLDEN_RATIO % 1)
    rows: dict[tuple[int, int], float] = {}
    results = ended[["epoch", "merit", "first_epoch", "first_merit"]]
    for order, share in ((best[:_MOST], 0.5), (newest[:_MOST], 0.75), (spread[:_MOST], 1)):
        for index, result in zip(order.tolist(), results[order].tolist(), strict=True):
            if len(rows) >= share * _MOST:
                break
            epoch, merit, first_epoch, first_merit = result
            rows[index, epoch] = merit
            if epoch > first_epoch:
                rows[index, first_epoch] = first_merit
    (indices, epochs), merits = np.array(list(rows)).T, np.array(list(rows.values()))
    reached = np.sort(epochs[epochs > 0]) if epochs.any() else np.ones(1)
    first, horizon, last = np.log([reached[0], reached[-_ENOUGH_TO_COMPARE:][0], reached[-1]])
    # A trial with no result is as bad at every epoch, so it counts where trials are compared.
    logs = np.append(np.where(epochs > 0, np.log(epochs.clip(1)), horizon), [first, horizon])
    progress = (logs - (first + last) / 2) / (last - first or 1)
    trials, points = ended["number"][indices], ended["point"][indices]
    return Observations(trials, points, progress[:-2], _rescaled(merits), *progress[-2:])


def _blended(ended: Rows, weights: Array) -> Rows:
    """Several objectives as one merit, which goes mostly by the widest of their weighted gaps."""
    merits = ended["merits"] / 4
    is_finite, blend = np.isfinite(merits).all(1), np.full(len(ended), -math.inf)
    if is_finite.any():
        gaps = merits[is_finite].max(0) - merits[is_finite]
        # The trials that lead on each objective mark the ends of the front, and so its scale.
        spans = gaps[gaps.argmin(0)].max(0)
        gaps = weights * gaps / np.where(spans > 0, spans, 1)
        blend[is_finite] = -gaps.max(1) - 0.05 * gaps.sum(1)
    ended = ended.copy()
    ended["epoch"], ended["merit"] = 0, blend
    return ended


def _rescaled(merits: Array) -> Array:
    """Ranks, which no outlier can upset, blended with log gaps, which show how far the best led."""
    is_finite = np.isfinite(merits)
    finite = merits[is_finite] / 8  # so that nothing below can overflow
    gaps = finite.max(initial=-math.inf) - finite
    unit = np.median(gaps[gaps > 0]) if gaps.any() else 1
    ratios = np.minimum(gaps, 3 * unit) / unit
    by_gap = np.full(len(merits), -math.log(ratios.max(initial=1) + 1))
    by_gap[is_finite] = -np.log(ratios + 0.1)
    by_rank = np.array(list(map(NormalDist().inv_cdf, _ranks(merits).tolist())))
    return _standardized(by_rank + _standardized(by_gap))


def _ranks(values: Array) -> Array:
    """The share of `values` that lies below each, counting equals as half."""
    ranked = np.sort(values)
    return (ranked.searchsorted(values) + ranked.searchsorted(values, "right")) / 2 / len(values)


def _standardized(values: Array) -> Array:
    return (values - values.mean()) / (values.std() if np.ptp(values) else 1)

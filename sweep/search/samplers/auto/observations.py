"""Chooses the results that the model learns from, and puts them on a scale that suits it."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from sweep.search.samplers.auto.coordinates import Array
from sweep.search.samplers.auto.penalty import penalized
from sweep.search.samplers.auto.process import Indices

_MOST = 120  # the model's cost grows with the cube of this
_ENOUGH_TO_COMPARE = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly, however many there are


class Observations(NamedTuple):
    """Arrays with an entry for each result. The best trials come first."""

    trials: Indices  # the trial's number
    progress: Array  # the log of the epoch, from -0.5 at the first to 0.5 at the furthest
    merits: Array  # larger is better
    start: float  # the progress of a new trial's first result
    horizon: float  # the furthest progress that enough trials have made to be compared there


def observe(ended: list[FrozenTrial], weights: Array) -> Observations:
    """The first and latest results of the best trials, of the newest, and of a spread of the rest.

    There is one of `weights` for each objective. It is negative for one that is minimized.
    """
    sign = 1 if weights[0] > 0 else -1
    ended = penalized(ended, sign) if ended[0].constraints else ended
    results = [_latest(t, sign) for t in ended] if len(weights) == 1 else _blended(ended, weights)
    best = sorted(range(len(ended)), key=results.__getitem__, reverse=True)
    newest = reversed(range(len(ended)))
    spread = np.argsort(np.arange(len(ended)) * _GOLDEN_RATIO % 1)[:_MOST].tolist()
    rows: dict[tuple[int, int], float] = {}
    for indices, share in ((best, 0.5), (newest, 0.75), (spread, 1)):
        for index in indices:
            if len(rows) >= share * _MOST:
                break
            trial, (epoch, merit) = ended[index], results[index]
            rows[trial.number, epoch] = merit
            if epoch > (first := min(trial.intermediate_values, default=epoch)):
                rows[trial.number, first] = sign * trial.intermediate_values[first]
    (trials, epochs), merits = np.array(list(rows)).T, np.array(list(rows.values()))
    reached = np.sort(epochs[epochs > 0]) if epochs.any() else np.ones(1)
    first, horizon, last = np.log([reached[0], reached[-_ENOUGH_TO_COMPARE:][0], reached[-1]])
    # A trial with no result is as bad at every epoch, so it counts where trials are compared.
    logs = np.append(np.where(epochs > 0, np.log(epochs.clip(1)), horizon), [first, horizon])
    progress = (logs - (first + last) / 2) / (last - first or 1)
    return Observations(trials, progress[:-2], _rescaled(merits), *progress[-2:])


def _latest(trial: FrozenTrial, sign: int) -> tuple[int, float]:
    """A trial's last epoch and its merit there. Failing is worst, or it would be tried for ever."""
    curve = trial.intermediate_values
    epoch = max(curve) if curve else 0
    if trial.state == TrialState.COMPLETE:
        return epoch, sign * trial.values[0]
    return epoch, sign * curve[epoch] if epoch else -math.inf


def _blended(ended: list[FrozenTrial], weights: Array) -> list[tuple[int, float]]:
    """Several objectives as one merit, which goes mostly by the widest of their weighted gaps."""
    merits = np.array([t.values or -math.inf * weights for t in ended]) * np.sign(weights) / 4
    is_finite, blend = np.isfinite(merits).all(1), np.full(len(ended), -math.inf)
    if is_finite.any():
        gaps = merits[is_finite].max(0) - merits[is_finite]
        # The trials that lead on each objective mark the ends of the front, and so its scale.
        spans = gaps[gaps.argmin(0)].max(0)
        gaps = abs(weights) * gaps / np.where(spans > 0, spans, 1)
        blend[is_finite] = -gaps.max(1) - 0.05 * gaps.sum(1)
    return [(0, merit) for merit in blend.tolist()]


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

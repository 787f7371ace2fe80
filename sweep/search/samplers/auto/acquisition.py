"""Looks for the configurations that promise the most."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np

from sweep.search.samplers.auto.coordinates import Array, Coordinates, squared_distances

_ANYWHERE, _NEARBY, _REFINEMENTS = 150, 100, 2
_MANY_PARAMETERS = 6  # fewer need fewer candidates
_WIDEST_GAP = 0.15  # as a share of a range
# In deviations of merit. More would drive trials to where it is known to be bad.
_CROWDING_COST = 0.5


def optimism(results: int, random: np.random.Generator) -> float:
    """How many deviations to add to a mean. Few refine the best, and many explore.

    The most grows with the number of `results`, so that a search that has settled looks elsewhere.
    """
    return random.uniform(1, 2 * math.log(results) ** 0.5)


def crowding(tried: Array, random: np.random.Generator) -> Callable[[Array], Array]:
    """What to take off the promise of each row of features for being too near one of `tried`.

    A model that is wrongly sure of a point proposes near copies of it, and learns nothing from
    them. The gap is often tiny, so the search can still refine its best.
    """
    gap = _WIDEST_GAP * random.random() ** 2
    return lambda features: _CROWDING_COST * (squared_distances(features, tried).min(1) < gap**2)


def best_first(
    promise: Callable[[Array], Array],
    is_allowed: Callable[[Array], bool],
    coordinates: Coordinates,
    leaders: Array,
    random: np.random.Generator,
) -> Array:
    """Candidate points in order of `promise`: from anywhere, near `leaders`, and near the best."""
    anywhere = random.random((_count(_ANYWHERE, coordinates), len(coordinates)))
    points = coordinates.snap(np.vstack([anywhere, _near(leaders, coordinates, random)]))
    promises = promise(points)
    for _ in range(_REFINEMENTS):
        best = list(islice(filter(is_allowed, points[np.argsort(-promises)]), 4))
        more = coordinates.snap(_near(np.array(best) if best else leaders, coordinates, random))
        points, promises = np.vstack([points, more]), np.append(promises, promise(more))
    return points[np.argsort(-promises)]


def _near(centres: Array, coordinates: Coordinates, random: np.random.Generator) -> Array:
    """Points that differ from one of `centres` in some parameters, by a little or a lot."""
    count, width = _count(_NEARBY, coordinates), len(coordinates)
    points = centres[random.integers(len(centres), size=count)]
    chances = random.random((count, width))
    is_moved = chances <= np.maximum(chances.min(1), random.random(count) / 2)[:, None]
    steps = random.normal(size=points.shape) * 0.5 * 0.05 ** random.random((count, 1)) ** 2
    is_redrawn = np.isnan(points) | (is_moved & coordinates.is_unordered)
    return np.where(is_redrawn, random.random(points.shape), points + is_moved * steps)


def _count(most: int, coordinates: Coordinates) -> int:
    return most * min(len(coordinates), _MANY_PARAMETERS) // _MANY_PARAMETERS

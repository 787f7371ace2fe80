"""Divides rows, or images, among the train, validation and test parts."""

import numpy as np

from sweep.data.folds import being_loaded, middles, rarest_classes, starting_times

PARTS = ("train", "validation", "test")
_TRAIN, _VALIDATION, _TEST = range(3)


def split_rows(
    strata: np.ndarray,
    validation: float,
    test: float,
    seed: int,
    groups: np.ndarray | None = None,
    order: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """The positions of each part's rows. While a fold is being loaded, they are that fold's.

    Args:
        strata: The number of each row's class, from 0.
        validation: The share of the rows to hold out for validation, and `test` likewise.
        seed: Decides a split that has no `order`.
        groups: The number of each row's group, from 0. No group is in two parts.
        order: Each row's time. Every row of a part is later than those of the parts before it.
    """
    rows = np.random.default_rng(seed).permutation(len(strata))
    if order is not None:
        rows, places = order.argsort(kind="stable"), _in_order(order, groups, validation, test)
    elif groups is not None:
        places = _by_group(strata, groups, validation, test, seed)
    else:
        places = _by_class(strata, rows, validation, test)
    if fold := being_loaded.get():  # every fold has the same test part, and divides the rest
        is_tested = places == _TEST
        is_early = order < order[is_tested].min() if order is not None and is_tested.any() else True
        pool = np.flatnonzero(~is_tested & is_early)
        links = (None if each is None else each[pool] for each in (groups, order))
        places[pool] = np.select(fold.divide(strata[pool], seed, *links), [_TRAIN, _VALIDATION], -1)
    return {name: rows[places[rows] == place] for place, name in enumerate(PARTS)}


def _by_class(strata: np.ndarray, rows: np.ndarray, validation: float, test: float) -> np.ndarray:
    """Each row's part. The first of the shuffled `rows` in each class are held out, but not all."""
    counts = np.bincount(strata)
    rank = np.empty_like(rows)  # of each row within its class
    rank[rows[strata[rows].argsort(kind="stable")]] = np.concatenate(list(map(np.arange, counts)))
    sizes = counts[strata]
    validated = np.minimum(np.round(sizes * validation), sizes - 1)
    held_out = np.minimum(validated + np.round(sizes * test), sizes - 1)
    return np.select([rank < validated, rank < held_out], [_VALIDATION, _TEST], _TRAIN)


def _by_group(
    strata: np.ndarray, groups: np.ndarray, validation: float, test: float, seed: int
) -> np.ndarray:
    """Each row's part. Groups with the same rarest class are divided in the same proportions."""
    sizes, rarest = np.bincount(groups), rarest_classes(strata, groups)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    places, kept = np.zeros(len(sizes), int), np.zeros(len(sizes), bool)
    for stratum in np.unique(rarest):
        members = shuffled[rarest[shuffled] == stratum]
        centres = middles(sizes[members])
        places[members] = np.select(
            [centres < validation, centres < validation + test], [_VALIDATION, _TEST], _TRAIN
        )
        places[members[-1]], kept[members[-1]] = _TRAIN, True  # so that the class is trained on
    for place in (_VALIDATION, _TEST) if test else (_VALIDATION,):
        if place == _VALIDATION and place not in places:  # it is needed more than a test part
            places[places == _TEST] = place
        spare = shuffled[places[shuffled] == _TRAIN]
        if place not in places and len(spare) > 1:  # no group was small enough for its share
            places[spare[kept[spare].argmin()]] = place
    return places[groups]


def _in_order(
    order: np.ndarray, groups: np.ndarray | None, validation: float, test: float
) -> np.ndarray:
    """Each row's part, or -1 if its group goes on into the time of a later part."""
    starts = starting_times(order, groups)
    times, ranks, sizes = np.unique(starts, return_inverse=True, return_counts=True)
    centres = middles(sizes)
    # Each part gets at least one time while they last: first train, then validation.
    tested = max(min(int(np.searchsorted(centres, 1 - test)), len(times) - bool(test)), 2)
    validated = int(np.clip(np.searchsorted(centres, 1 - test - validation), 1, tested - 1))
    places = np.digitize(ranks, [validated, tested])
    ends = np.append(times, [np.inf, np.inf])[[validated, tested, -1]]
    return np.where(order < ends[places], places, -1)

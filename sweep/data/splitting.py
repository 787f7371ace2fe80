"""Divides rows, or images, among the train, validation and test parts."""

import numpy as np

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
    """The positions of each part's rows.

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
    sizes = np.bincount(groups)
    rarity = np.bincount(strata).argsort(kind="stable").argsort()
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, groups, rarity[strata])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    places, kept = np.zeros(len(sizes), int), np.zeros(len(sizes), bool)
    for stratum in np.unique(rarest):
        members = shuffled[rarest[shuffled] == stratum]
        middles = _middles(sizes[members])
        places[members] = np.select(
            [middles < validation, middles < validation + test], [_VALIDATION, _TEST], _TRAIN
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
    starts = order
    if groups is not None:
        firsts = np.full(groups.max() + 1, np.inf)
        np.minimum.at(firsts, groups, order)
        starts = firsts[groups]
    times, ranks, sizes = np.unique(starts, return_inverse=True, return_counts=True)
    middles = _middles(sizes)
    # Each part gets at least one time while they last: first train, then validation.
    tested = max(min(int(np.searchsorted(middles, 1 - test)), len(times) - bool(test)), 2)
    validated = int(np.clip(np.searchsorted(middles, 1 - test - validation), 1, tested - 1))
    places = np.digitize(ranks, [validated, tested])
    ends = np.append(times, [np.inf, np.inf])[[validated, tested, -1]]
    return np.where(order < ends[places], places, -1)


def _middles(sizes: np.ndarray) -> np.ndarray:
    """Where the middle of each block lies, as a share of all the blocks laid end to end."""
    return (sizes.cumsum() - sizes / 2) / sizes.sum()

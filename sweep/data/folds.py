"""Cross-validation: which rows one fold validates on, and which it trains on.

A user's `load()` may split a table itself, with `from_frame`. So the fold that is being loaded is
kept in a context variable, where `split_rows` finds it whoever calls.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from sweep.errors import InputError
from sweep.wording import counted

KEY = ("folds",)
Masks = tuple[np.ndarray, np.ndarray]  # of the rows to train on, and of those to validate on


@dataclass(unsafe_hash=True)
class Fold:
    """Fold `number` of `count`, from 0. It `is_made` once rows have been divided for it."""

    number: int
    count: int
    is_made: bool = field(default=False, compare=False)

    def divide(
        self,
        strata: np.ndarray,
        seed: int,
        groups: np.ndarray | None = None,
        order: np.ndarray | None = None,
    ) -> Masks:
        """Which rows this fold trains and validates on. `split_rows` explains the arguments."""
        self.is_made, random = True, np.random.default_rng([seed, 1])
        if order is not None:
            return self._in_order(order, groups)
        if groups is None:
            self._check_enough(len(strata), "example", self.count)
            shuffled, folds = random.permutation(len(strata)), np.empty(len(strata), int)
            by_class = shuffled[strata[shuffled].argsort(kind="stable")]
            folds[by_class] = np.arange(len(strata)) % self.count
        else:
            folds = self._by_group(strata, np.unique(groups, return_inverse=True)[1], random)
        return folds != self.number, folds == self.number

    def _by_group(
        self, strata: np.ndarray, groups: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Each row's fold. Largest first, a group joins the fold with least of its rarest class."""
        sizes, rarest = np.bincount(groups), rarest_classes(strata, groups)
        self._check_enough(len(sizes), "group", self.count)
        folds, totals = np.empty(len(sizes), int), [0] * self.count
        loads: dict[int, list[int]] = {}
        for group in np.lexsort((random.random(len(sizes)), -sizes, rarest)).tolist():
            load = loads.setdefault(rarest[group], [0] * self.count)
            folds[group] = fold = min(zip(load, totals, range(self.count), strict=True))[2]
            load[fold] += sizes[group]
            totals[fold] += sizes[group]
        return folds[groups]

    def _in_order(self, order: np.ndarray, groups: np.ndarray | None) -> Masks:
        """Cuts time into one block more than there are folds, and trains on the fold's past."""
        starts = starting_times(order, groups)
        times, sizes = np.unique(starts, return_counts=True)
        self._check_enough(len(times), "different time", self.count + 1)
        steps = np.arange(1, self.count + 1)
        cuts = np.searchsorted(middles(sizes), steps / (self.count + 1))
        # Each block gets at least one time.
        cuts = np.maximum.accumulate(np.clip(cuts - steps, 0, len(times) - self.count - 1)) + steps
        begin, end = np.append(times[cuts], np.inf)[self.number : self.number + 2]
        return order < begin, (begin <= starts) & (starts < end)

    def _check_enough(self, found: int, noun: str, needed: int) -> None:
        if found < needed:
            raise InputError(
                f"{self.count} folds need {counted(needed, noun)} outside the test part, and "
                f"the data has {found}. Lower this.",
                KEY,
            )


being_loaded: ContextVar[Fold | None] = ContextVar("fold", default=None)


def rarest_classes(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rarest class in each group, as its place among the classes from the rarest."""
    rarity = np.bincount(strata).argsort(kind="stable").argsort()
    rarest = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(rarest, groups, rarity[strata])
    return rarest


def starting_times(order: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, the time of the first row of its group."""
    if groups is None:
        return order
    firsts = np.full(groups.max() + 1, np.inf)
    np.minimum.at(firsts, groups, order)
    return firsts[groups]


def middles(sizes: np.ndarray) -> np.ndarray:
    """Where the middle of each block lies, as a share of all the blocks laid end to end."""
    return (sizes.cumsum() - sizes / 2) / sizes.sum()

"""Turning a program's own count of epochs into the trial's.

Programs count from 0 or from 1, or print no count. On a resume they carry on, go back to their
last save, count from the start again, or find nothing to load and truly start over.
"""

import math
from dataclasses import dataclass, field

Metrics = dict[str, float]


@dataclass
class Numbering:
    """`first` and `last` are the trial's first and latest reports, over all its attempts."""

    origin: int | None = None  # the first epoch that the program printed, if it prints them
    shift: int = 0  # the trial's number for an epoch, less the program's
    first: Metrics = field(default_factory=dict)
    last: Metrics = field(default_factory=dict)

    @property
    def natural_shift(self) -> int:
        """The shift of a program that never counts from the start again."""
        return 1 if self.origin == 0 else 0

    @property
    def has_counted_again(self) -> bool:
        return self.origin is not None and self.shift > self.natural_shift

    def begin(self, label: int, metrics: Metrics, done: int, goes_on: bool | None) -> None:
        """Takes an attempt's first numbered epoch, after the `done` of earlier attempts.

        `goes_on` says whether the program loaded their work, where that is known.
        """
        if self.origin is None or not done:
            self.origin = label
            self.shift = self.natural_shift
        elif goes_on is False:
            self.shift = self.natural_shift
        elif label <= self.origin:
            starts_over = goes_on is None and self._looks_like_the_first(metrics)
            self.shift = self.natural_shift + (0 if starts_over else done)

    def begin_uncounted(self, metrics: Metrics, done: int, goes_on: bool | None) -> None:
        """Takes an attempt's first epoch from a program that prints no count. Its label is 1."""
        self.shift = 0 if goes_on is False else done
        # Only the very same figures show a repeat, and only if the figures ever change.
        if goes_on is None and (self.first != self.last or done == 1):
            if not _distance(metrics, self.first):
                self.shift = 0
            elif not _distance(metrics, self.last):
                self.shift = done - 1

    def _looks_like_the_first(self, metrics: Metrics) -> bool:
        from_first = _distance(metrics, self.first)
        return from_first == 0 or from_first < _distance(metrics, self.last)


def _distance(metrics: Metrics, other: Metrics) -> float:
    """By one metric that follows training: a line's timings never repeat."""
    name = next((name for name in other if name in metrics), None)
    return math.inf if name is None else abs(metrics[name] - other[name])

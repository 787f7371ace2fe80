"""What one trial has reported, kept by column so that a million rows stay small."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping

from sweep.spec.objective import UNSCORED, Standing
from sweep.spec.schema import Spec


class History:
    """Epochs rise but may skip. A metric is None in the epochs that lack it."""

    __slots__ = ("epochs", "metrics", "revisions", "seconds")

    def __init__(self) -> None:
        self.epochs: list[int] = []
        self.seconds: list[float] = []
        self.metrics: dict[str, list[float | None]] = {}
        self.revisions: tuple[tuple[int, int], ...] = ()  # each trained what follows its epoch

    def __len__(self) -> int:
        return len(self.epochs)

    def append(self, epoch: int, seconds: float, metrics: Mapping[str, float]) -> None:
        """Adds a row for an epoch later than all that are here."""
        self.epochs.append(epoch)
        self.seconds.append(seconds)
        for name, column in self.metrics.items():
            column.append(metrics.get(name))
        if not metrics.keys() <= self.metrics.keys():
            self.amend(metrics)

    def amend(self, metrics: Mapping[str, float]) -> None:
        """Sets these metrics of the last epoch."""
        for name, value in metrics.items():
            if name not in self.metrics:
                self.metrics[name] = [None] * len(self.epochs)
            self.metrics[name][-1] = value

    def until(self, epoch: int) -> "History":
        """A copy that ends at `epoch`. Rows are never removed, since earlier results share them."""
        rows, copy = bisect_right(self.epochs, epoch), History()
        copy.epochs, copy.seconds = self.epochs[:rows], self.seconds[:rows]
        copy.metrics = {name: column[:rows] for name, column in self.metrics.items()}
        copy.revisions = self.revisions
        return copy

    def mark_revision(self, after: int, revision: int) -> None:
        """Notes that `revision` of the user's code trains the epochs after epoch `after`."""
        if revision or self.revisions:
            self.revisions = (*(m for m in self.revisions if m[0] < after), (after, revision))

    def revision_of(self, epoch: int) -> int:
        """The revision of the user's code that trained `epoch`."""
        return next((revision for after, revision in self.revisions[::-1] if after < epoch), 0)

    def row(self, index: int) -> dict[str, float]:
        """The metrics of one row."""
        values = ((name, column[index]) for name, column in self.metrics.items())
        return {name: value for name, value in values if value is not None}

    def finite(self, metric: str) -> Iterator[tuple[int, float]]:
        """The rows where `metric` is a finite number, with its value."""
        for index, value in enumerate(self.metrics.get(metric, ())):
            if value is not None and math.isfinite(value):
                yield index, value

    def standings(self, spec: Spec) -> Iterator[tuple[int, Standing]]:
        """The rows that have a value of the objective, each with the key that ranks it."""
        metric = spec.objective.metric
        for row, value in self.finite(metric):
            yield row, spec.standing(self.row(row) if spec.require else {metric: value})

    def records(self, spec: Spec) -> list[tuple[int, Standing]]:
        """Each epoch that was better than all before it, with its standing."""
        records = [(0, UNSCORED)]
        for row, standing in self.standings(spec):
            if standing > records[-1][1]:
                records.append((self.epochs[row], standing))
        return records


def has_diverged(metrics: Mapping[str, float], objectives: list[str]) -> bool:
    """Whether an objective or a loss among `metrics` is NaN or infinite."""
    if math.isfinite(sum(metrics.values())):  # the usual case, found quickly
        return False
    # The losses count too, since NaN logits still give a finite accuracy.
    return not all(
        math.isfinite(metrics.get(name, 0)) for name in ("loss", "val_loss", *objectives)
    )

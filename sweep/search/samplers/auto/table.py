"""An Optuna study's trials as one array, so that no proposal has to go through them in Python."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.trial import FrozenTrial, TrialState

from sweep.search.samplers.auto.coordinates import Array, Coordinates

Rows = NDArray[Any]  # a structured array, with the fields that `TrialTable` lists


class TrialTable:
    """A row for each trial. `signs` has 1 for each maximized objective, and -1 for the rest."""

    def __init__(self, coordinates: Coordinates, signs: Array) -> None:
        self._coordinates, self.signs = coordinates, signs
        fields = [
            ("number", int),
            ("size", int),  # how many parameters it has so far
            ("point", float, (len(coordinates),)),
            ("state", int),
            ("merits", float, (len(signs),)),  # of its result, for each objective
            ("excess", float),  # by how much it breaks the constraints
            ("epoch", int),  # its latest, or 0 if it reported none
            ("merit", float),  # there
            ("first_epoch", int),
            ("first_merit", float),
        ]
        self._rows: Rows = np.zeros(0, fields)
        self._settled = 0  # the trials before this number have been read at least once
        self._unsettled: set[int] = set()  # those of them that may have changed since
        self._tried: set[bytes] = set()

    def read_again(self, number: int) -> None:
        """Says that a finished trial has changed, which in Optuna's own studies none does."""
        self._unsettled.add(number)

    def has_tried(self, point: Array) -> bool:
        """Whether any trial lies at `point`."""
        return _key(point) in self._tried

    def read(self, trials: Sequence[FrozenTrial]) -> tuple[Rows, Rows]:
        """The rows of the trials that have ended or paused, and of those that are running."""
        if len(trials) > len(self._rows):
            self._rows = np.append(self._rows, np.zeros(len(trials), self._rows.dtype))
        numbers = {*self._unsettled, *range(self._settled, len(trials))}
        for number in numbers:
            self._fill(self._rows[number], trials[number])
        self._unsettled = {number for number in numbers if not trials[number].state.is_finished()}
        self._settled, rows = len(trials), self._rows[: len(trials)]
        is_placed, is_running = rows["size"] > 0, rows["state"] == TrialState.RUNNING
        return rows[is_placed & ~is_running], rows[is_placed & is_running]

    def _fill(self, row: Any, trial: FrozenTrial) -> None:
        row["number"], row["state"] = trial.number, trial.state
        if row["size"] != len(trial.params):
            row["size"], row["point"] = len(trial.params), self._coordinates.point(trial.params)
            self._tried.add(_key(row["point"]))
        if trial.state == TrialState.RUNNING:
            return
        curve, sign = trial.intermediate_values, self.signs[0]
        row["epoch"], row["first_epoch"] = max(curve, default=0), min(curve, default=0)
        row["first_merit"] = sign * curve[min(curve)] if curve else -math.inf
        row["merits"] = self.signs * trial.values if trial.values else -math.inf
        row["excess"] = sum(max(each, 0) for each in trial.constraints.values())
        # Failing is worst, or it would be tried for ever.
        row["merit"] = sign * curve[max(curve)] if row["epoch"] else -math.inf
        if trial.state == TrialState.COMPLETE:
            row["merit"] = row["merits"][0]


def _key(point: Array) -> bytes:
    return point.round(10).tobytes()

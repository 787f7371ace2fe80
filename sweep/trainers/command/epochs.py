"""Gathers a program's lines into epochs, and reports each as soon as it seems whole.

An epoch may take several lines, and nothing marks the last. It is reported once it has the
objective and the program falls quiet, or else when the next begins. Later lines amend it.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Self

from sweep.spec.schema import Spec
from sweep.store.checkpoints import Save
from sweep.trainers.command.lines import (
    CountsAgain,
    Doubt,
    Kind,
    Line,
    Metrics,
    StartsOver,
    Unnumbered,
    is_same,
)
from sweep.worker.trial import Trial

MAX_METRICS = 200
_KERAS = (Kind.KERAS, Kind.KERAS_AGAIN)


@dataclass
class Row:
    """The metrics of one epoch so far."""

    label: float  # the epoch as the program counts, or its place among this attempt's rows
    is_counted: bool  # whether the program printed that number
    metrics: Metrics = field(default_factory=dict)
    earlier: Metrics = field(default_factory=dict)  # of the fractions of this epoch before `label`
    is_drawn: bool = False  # the objective came from a bar, which may be drawn again
    is_settled: bool = False  # Keras has begun another bar since the one that gave the objective
    is_sent: bool = False
    step: float | None = None  # at which the objective was logged


@dataclass
class Place:
    """How far one attempt's output has been understood. A checkpoint holds it."""

    end: int | None = None  # the epoch at which the program should end
    is_told: bool = False  # whether the program is given `end`, as {epochs} or {remaining}
    may_count_again: bool = False  # it is given {remaining}, so it need not carry its count on
    uses_report: bool = False  # it calls `sweep.report`, so that its other lines do not count
    done: int = 0  # epochs reported by earlier attempts
    origin: float | None = None  # the first epoch that the program ever printed
    shift: int = 0  # the trial's number for an epoch, less the program's
    has_fractions: bool = False  # whether the program prints epochs such as 0.25
    reached: float = 0  # the label of the latest report
    last: Metrics = field(default_factory=dict)  # the latest report
    stride: int = 1  # epochs between the last two reports
    row: Row | None = None
    has_begun: bool = False  # whether `shift` is settled for this attempt

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Reads what `asdict` gave. In checkpoints of 0.2.0 some fields lie under `numbering`."""
        place = cls(**_fields_of(cls, saved | saved.get("numbering", {})))
        place.row = saved["row"] and Row(**_fields_of(Row, saved["row"]))
        return place


class Epochs:
    """Reports a trial's epochs from the lines that it is given.

    `save` writes `place` into a checkpoint; without it the trial cannot resume. `is_strict` is
    for printed lines that the user did not pick. Those, log files and `sweep.report` raise Doubt
    where they have several meanings, while a regular expression is taken at its word.
    """

    def __init__(
        self, trial: Trial, spec: Spec, place: Place, save: Save | None, is_strict: bool
    ) -> None:
        self._trial, self._spec, self.place, self._save = trial, spec, place, save
        self._objective, self._is_strict = spec.objective.metric, is_strict
        self._is_logged = isinstance(spec.metrics, dict)
        self._is_picked = isinstance(spec.metrics, str) and spec.metrics != "report"
        self._names = {objective.metric for objective in spec.objectives}
        self._first: Line | None = None  # the first to give the objective and no epoch
        self._has_gone_back = False  # the latest line to name an epoch named an earlier one
        self._has_baseline = False  # the objective came before the first epoch
        self._revises = False  # an epoch has had several values of the objective
        self._has_steps = False  # a rising step has shown one value to come of later training
        self._rows = 0  # of this attempt
        self.has_objective = trial.epoch > 0
        self.may_have_had_more = False  # it may have been told a later `end` than `place` has
        self.has_overrun = False  # the program went past its end, and will not stop by itself

    @property
    def seems_shifted(self) -> bool:
        """Whether the objective came before the first epoch, and not after the latest."""
        row = self.place.row
        return self._has_baseline and row is not None and self._objective not in row.metrics

    def add(self, line: Line) -> None:
        """Takes the program's next line."""
        line = line._replace(metrics=self._wanted(line))
        if line.kind == Kind.BAR and self._is_strict:
            if self._objective in line.metrics:
                raise Doubt(
                    f"printed {self._objective} in a progress bar, where it may be one batch's "
                    "figure, or the last epoch's"
                )
            line = line._replace(metrics={})
        if line.kind == Kind.KERAS and (row := self.place.row):
            row.is_settled = self._objective in row.metrics
        row = self._row_by_turn(line) if line.label is None else self._row_at(line.label, line)
        if row and line.metrics:
            self._merge(row, line)

    def on_quiet(self) -> None:
        """The program has printed nothing for a moment."""
        row = self.place.row
        if row is None or self._objective not in row.metrics:
            return
        is_partway = row.label % 1 and self._trial.budget
        if not (is_partway or self._may_change(row) or self._may_be_the_only_report(row)):
            self._send(row)

    def finish(self, is_clean: bool) -> None:
        """The output has ended: because the program did, if `is_clean`."""
        place, trial, row = self.place, self._trial, self.place.row
        is_stray = row and not row.is_counted and place.origin is not None
        if row and is_clean:
            self._send_the_last(row)
        elif row and self._is_scored(row) and not (self._may_change(row) or is_stray):
            self._send(row)
        if not (is_clean and self.has_objective) or trial.stopping:
            return
        if row and not self._is_picked:
            self._check_nothing_is_missing(row)
        # A program that prints every tenth epoch has still trained the last few.
        if place.is_told and place.end and 0 < place.end - trial.epoch < place.stride:
            self._report(place.end, {})

    def _wanted(self, line: Line) -> Metrics:
        metrics = line.metrics
        if line.label is None and not self.place.has_begun and self._objective not in metrics:
            # Programs like to begin by printing their settings.
            metrics = {k: v for k, v in metrics.items() if self._trial.params.get(k) != v}
        for name in metrics:
            if len(self._names) < MAX_METRICS:
                self._names.add(name)
        return {name: value for name, value in metrics.items() if name in self._names}

    def _row_at(self, label: float, line: Line) -> Row | None:
        """The row for a line that names its epoch."""
        place, row, is_scored = self.place, self.place.row, self._objective in line.metrics
        is_under_way = place.has_begun or (row is not None and self._is_scored(row))
        # Several epochs without a number cannot have been a preamble.
        self._has_gone_back = row is not None and (
            label < row.label and is_under_way if row.is_counted else row.label > 1
        )
        if self._has_gone_back:
            return self._row_by_turn(line)
        if row is None or not row.is_counted:
            self._has_baseline = bool(row and self._objective in row.metrics)
            place.row, place.has_begun, self._rows = None, False, 0
        elif label == row.label:
            return row
        elif not is_under_way and (label < row.label or (is_scored and not row.metrics)):
            place.row, self._rows = None, 0  # that was a setting, such as `epoch: 10`
        place.has_fractions |= bool(label % 1)
        return self._open(Row(label, is_counted=True))

    def _row_by_turn(self, line: Line) -> Row | None:
        """The row for a line that names no epoch: the latest, or the next if that is complete."""
        row, value = self.place.row, line.metrics.get(self._objective)
        if self._has_gone_back and value is not None:
            raise CountsAgain("counted its epochs from an earlier one again")
        if not line.metrics or (line.label is not None and self._has_gone_back):
            return None
        if line.kind == Kind.STEP and value is None:
            return None
        if row and (row.is_counted or self._is_afterword(row)):
            return row
        if line.kind == Kind.BAR:
            return None
        if value is not None:
            first = self._first = self._first or line
        if row is None:
            return self._open(Row(1, is_counted=False))
        if self._objective not in row.metrics or row.metrics.keys().isdisjoint(line.metrics):
            return row
        is_other_line = value is not None and line.wording != first.wording
        is_evaluation = line.kind in _KERAS and self.place.done + row.label == self.place.end
        if is_other_line or (is_evaluation and self.place.is_told):
            return row
        return self._open(Row(row.label + 1, is_counted=False, step=row.step))

    def _check_it_is_an_epoch(self, row: Row, line: Line, value: float) -> None:
        """Raises Doubt unless something shows that `value`, the first of `row`, is that epoch's."""
        place, first = self.place, self._first
        if self._is_picked or first is None or first is line or line.label is not None:
            return
        if row.is_counted:
            # The same `print` ran before any epoch was named, so each may precede its own.
            is_shifted = self._has_baseline and line.wording == first.wording and not place.done
            if self._is_strict and is_shifted and line.kind not in _KERAS:
                raise Unnumbered(
                    f"printed {self._objective} before its first epoch, and each value may belong "
                    "to the epoch above it or to the one below"
                )
        # A program that is told its epochs is checked by their number instead.
        elif not (place.is_told or _is_later(line, row)):
            before = first.metrics[self._objective]
            if not is_same(before, value):
                raise Unnumbered(
                    f"gave {self._objective} as {before:g} and as {value:g} with no epoch, and "
                    "those may be folds, seeds or parts of the data"
                )

    def _merge(self, row: Row, line: Line) -> None:
        before, value = row.metrics.get(self._objective), line.metrics.get(self._objective)
        if before is None and value is not None:
            self._check_it_is_an_epoch(row, line, value)
        is_validated = any(name.startswith("val_") for name in line.metrics)
        if line.kind in _KERAS and not is_validated:
            # A new bar after the epoch's own is that of `model.evaluate`.
            is_addition = row.is_settled
        else:
            is_addition = before is not None and value is None and line.label is None
        row.metrics = (
            _added(row.metrics, line.metrics) if is_addition else row.metrics | line.metrics
        )
        row.is_sent = False
        if value is None or is_addition:
            return
        self.has_objective, row.is_drawn = True, line.kind == Kind.BAR
        is_later, row.step = _is_later(line, row), line.step
        self._has_steps |= is_later
        is_same_bar = line.kind == Kind.KERAS_AGAIN and not row.is_settled
        if before is None or is_same(before, value) or is_same_bar:
            return
        if not (self._is_picked or is_later or self._is_afterword(row)):
            raise Doubt(f"gave {self._objective} as {before:g} and as {value:g} for one epoch")
        self._revises = True

    def _open(self, row: Row) -> Row:
        place, before = self.place, self.place.row
        if before and before.label % 1 and self._is_part_of(before, row):
            self._begin(before)
            row.earlier = self._better(before.earlier, before.metrics)
        elif before:
            self._send(before)
        place.row, self._rows = row, self._rows + 1
        return row

    def _is_part_of(self, fraction: Row, row: Row) -> bool:
        """A budget counts whole epochs. Without one, each evaluation is a report of its own."""
        if self._trial.budget:
            return math.ceil(fraction.label) == math.ceil(row.label)
        return self._objective not in fraction.metrics

    def _is_scored(self, row: Row) -> bool:
        return self._objective in row.metrics or self._objective in row.earlier

    def _may_change(self, row: Row) -> bool:
        """Whether the row's objective counts only once the program has gone on, or has ended."""
        return row.is_drawn or self._revises or self._is_afterword(row)

    def _may_be_the_only_report(self, row: Row) -> bool:
        """A program that is told its epochs and prints one result has trained them all."""
        return self.place.is_told and not row.is_counted and row.label == 1

    def _is_afterword(self, row: Row) -> bool:
        """Whether a resumed program printed this row though it trained no epoch for it."""
        place = self.place
        if row.is_counted:
            return False
        return place.done == place.end if place.is_told else place.origin is not None

    def _send_the_last(self, row: Row) -> None:
        last = self.place.last
        # Such as a test's figures, which Lightning files under the epoch after the last.
        is_closing = last and not self._is_scored(row)
        if self._is_afterword(row) or (is_closing and last.keys().isdisjoint(row.metrics)):
            self._amend(_added(last, row.metrics))
        else:
            self._send(row, self.place.end if self._may_be_the_only_report(row) else None)

    def _check_nothing_is_missing(self, row: Row) -> None:
        place, seen = self.place, self._trial.epoch - self.place.done
        if place.is_told and not (row.is_counted or self._is_afterword(row) or self._has_steps):
            raise Unnumbered(
                f"gave {self._objective} {seen} times on its way to epoch {place.end}, and "
                "named no epoch"
            )
        if not self._is_strict:
            return
        if self.seems_shifted:
            raise Unnumbered(
                f"printed {self._objective} before its first epoch, and not after its last"
            )
        if place.end and row.is_counted and row.label > 1 and self._rows == 1 and not place.done:
            raise Doubt(f"printed epoch {row.label:g}, and none of those before it")

    def _begin(self, row: Row) -> None:
        """Settles how the program counts, by the first row of this attempt."""
        place = self.place
        if place.has_begun:
            return
        place.has_begun, from_zero = True, int(place.origin == 0)
        if not row.is_counted:
            place.shift = place.done
        elif not place.done:
            place.origin, place.shift = row.label, int(row.label == 0)
        elif row.label <= (1 if place.origin is None else place.origin):
            if not place.may_count_again:
                raise StartsOver(f"counted from the start when it resumed after epoch {place.done}")
            place.shift, place.reached = from_zero + place.done, 0
        elif place.origin is None:  # Keras does not number a lone epoch
            place.origin, place.shift = 1, 0

    def _send(self, row: Row, number: int | None = None) -> None:
        place, trial = self.place, self._trial
        self._begin(row)
        metrics = self._better(row.earlier, row.metrics)
        if row.is_sent or not metrics:
            return
        if place.has_fractions and not trial.budget:
            number = trial.epoch + (row.label > place.reached) - (row.label < place.reached)
        number = number or math.ceil(row.label) + place.shift
        if place.end is not None and number > place.end:
            self._send_past_the_end(row, metrics, number - place.end)
        elif number > trial.epoch and not trial.stopping:
            row.is_sent, place.reached = True, row.label
            self._report(number, metrics)
        elif number == trial.epoch:
            row.is_sent = True
            is_other_fraction = place.has_fractions and row.label != place.reached
            self._amend(self._better(place.last, metrics) if is_other_fraction else metrics)

    def _send_past_the_end(self, row: Row, metrics: Metrics, excess: int) -> None:
        place = self.place
        if not place.is_told or self.may_have_had_more:
            self.has_overrun = True
            return
        if self._objective in metrics and not self._may_go_past_the_end(row, excess):
            doubt = Doubt if row.is_counted else Unnumbered
            raise doubt(f"gave {self._objective} for more epochs than the {place.end} it had")
        row.is_sent = True
        if self._trial.epoch == place.end:
            combine = self._better if self._objective in metrics else _added
            self._amend(combine(place.last, metrics))
        elif place.end and not self._trial.stopping:
            self._report(place.end, metrics)

    def _may_go_past_the_end(self, row: Row, excess: int) -> bool:
        """Whether the objective of `row`, `excess` epochs late, can be taken for the last's."""
        if self._is_picked or (self._has_steps and not row.is_counted):
            return True
        if self._is_logged:  # Lightning files a `validate` after `fit` under one more epoch
            value = (row.earlier | row.metrics)[self._objective]
            return is_same(value, self.place.last.get(self._objective, math.nan))
        # A program that prints epochs 0 to N began with its untrained model.
        return row.is_counted and self.place.origin == 0 and excess == 1

    def _better(self, earlier: Metrics, later: Metrics) -> Metrics:
        """Two evaluations that share an epoch, as one: that which would score the trial."""
        merit, value = self._spec.objective.merit, later.get(self._objective, math.nan)
        is_worse = math.isfinite(value) and merit(value) < merit(earlier.get(self._objective))
        return later | earlier if is_worse and self._spec.score == "best" else earlier | later

    def _report(self, number: int, metrics: Metrics) -> None:
        place, trial = self.place, self._trial
        is_numbered = place.row is not None and place.row.is_counted
        place.stride, place.last = number - trial.epoch if is_numbered else 1, dict(metrics)
        # A program that was not told of this rung cannot pause at it, so it has no checkpoint here.
        is_rung = trial.until is not None and number >= trial.until and trial.until != place.end
        trial.report(metrics, None if is_rung else self._save, epoch=number)

    def _amend(self, metrics: Metrics) -> None:
        if self._trial.epoch:
            self.place.last |= metrics
            self._trial.amend(metrics)


def _is_later(line: Line, row: Row) -> bool:
    """Whether a rising step shows that `line` comes of more training than `row`."""
    return line.step is not None and row.step is not None and line.step > row.step


def _added(metrics: Metrics, more: Metrics) -> Metrics:
    """`metrics`, and those of `more` that it lacks."""
    return metrics | {name: value for name, value in more.items() if name not in metrics}


def _fields_of(kind: type, saved: dict[str, Any]) -> dict[str, Any]:
    return {each.name: saved[each.name] for each in fields(kind) if each.name in saved}

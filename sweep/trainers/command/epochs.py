"""Gathers a program's lines into epochs, and reports each as soon as it seems whole.

An epoch may take several lines, and nothing marks the last. It is reported once it has the
objective and the program falls quiet, or else when the next begins. Later lines amend it.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from sweep.store.checkpoints import Save
from sweep.trainers.command.lines import Line, Weight
from sweep.trainers.command.numbering import Metrics, Numbering
from sweep.worker.trial import Trial

MAX_METRICS = 200


@dataclass
class Row:
    """The metrics of one epoch so far."""

    label: int  # its number before `Numbering.shift` is added
    is_counted: bool  # whether the program printed that number
    metrics: Metrics = field(default_factory=dict)
    weights: dict[str, int] = field(default_factory=dict)
    sightings: int = 0  # of the objective, at its present weight
    is_sent: bool = False

    def add(self, metrics: Metrics, weight: Weight) -> None:
        for name, value in metrics.items():
            if weight >= self.weights.get(name, 0):
                self.metrics[name], self.weights[name], self.is_sent = value, weight, False


@dataclass
class Place:
    """How far one attempt's output has been understood. A checkpoint holds it."""

    end: int | None  # the epoch at which the program should end
    is_told: bool  # whether the program is given `end`, as {epochs} or {remaining}
    goes_on: bool | None  # whether it loads earlier work; None if only its output can show
    done: int  # epochs reported by earlier attempts
    numbering: Numbering
    row: Row | None = None
    has_begun: bool = False  # whether `numbering` has seen this attempt
    stride: int = 1  # epochs between the last two reports

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        row = saved["row"] and Row(**saved["row"])
        return replace(cls(**saved), numbering=Numbering(**saved["numbering"]), row=row)


class Epochs:
    """`save` writes `place` into a checkpoint. Without it the trial cannot resume."""

    def __init__(self, trial: Trial, objective: str, place: Place, save: Save | None) -> None:
        self._trial, self._objective, self.place, self._save = trial, objective, place, save
        self._names: set[str] = {objective}
        self._usual = (1, int(Weight.PLAIN))  # the objective's sightings and weight, last epoch
        self.has_overrun = False  # the program went past its end, and will not stop by itself

    def add(self, line: Line) -> None:
        row, metrics = self.place.row, self._wanted(line)
        if line.label is None:
            row = self._row_for_unlabelled(metrics, line.weight) if metrics else None
        elif row is None or not row.is_counted or line.label != row.label:
            row = self._row_for_label(line.label)
        if row is None:
            return
        weight, before = line.weight, row.weights.get(self._objective, -1)
        if line.label is None and before == Weight.FINAL:
            # Such as the bar of `model.evaluate`, which must not replace the last epoch's figures.
            weight = min(weight, Weight.PLAIN)
        row.add(metrics, weight)
        if self._objective in metrics:
            is_first_of_its_weight = row.weights[self._objective] > before
            row.sightings = 1 if is_first_of_its_weight else row.sightings + (weight == before)

    def pause(self) -> None:
        """The program has fallen quiet."""
        row = self.place.row
        if row is None or self._objective not in row.metrics:
            return
        # The epoch before shows how often to expect the objective, whatever its lines look like.
        is_partial = row.weights[self._objective] == Weight.PARTIAL
        sightings, weight = self._usual
        is_whole = row.sightings >= sightings and not (is_partial and weight > Weight.PARTIAL)
        if is_whole and not self._may_be_the_only_report(row):
            self._send(row)

    def finish(self, is_clean: bool) -> None:
        """The output has ended: because the program did, if `is_clean`."""
        place, row = self.place, self.place.row
        if row and (is_clean or row.weights.get(self._objective, 0) > Weight.PARTIAL):
            is_only = is_clean and self._may_be_the_only_report(row)
            self._send(row, place.end if is_only else None)
        # A program that prints every tenth epoch has still trained the last few.
        end = place.end or 0
        is_short = 0 < end - self._trial.epoch < place.stride
        if is_clean and place.is_told and is_short and not self._trial.stopping:
            self._report(end, {})

    def _wanted(self, line: Line) -> Metrics:
        metrics = line.metrics
        if line.label is None and not self.place.has_begun and self._objective not in metrics:
            # Programs like to begin by printing their settings.
            metrics = {k: v for k, v in metrics.items() if self._trial.params.get(k) != v}
        self._names.update(list(metrics)[: max(MAX_METRICS - len(self._names), 0)])
        return {name: value for name, value in metrics.items() if name in self._names}

    def _may_be_the_only_report(self, row: Row) -> bool:
        """A program that is told its epochs and prints one result has trained them all."""
        return self.place.is_told and not row.is_counted and row.label == 1

    def _row_for_unlabelled(self, metrics: Metrics, weight: Weight) -> Row | None:
        row = self.place.row
        if row is None:
            return self._open(Row(1, False))
        if row.weights.get(self._objective, 0) == Weight.PARTIAL:
            return row
        if row.is_counted:
            return None if weight == Weight.PARTIAL else row
        is_next = any(row.weights.get(name) for name in metrics) or weight == Weight.PARTIAL
        is_next &= self.place.numbering.origin is None
        return self._open(Row(row.label + 1, False)) if is_next else row

    def _row_for_label(self, label: int) -> Row | None:
        place, row = self.place, self.place.row
        if row is None or not row.is_counted:
            place.row, place.has_begun = None, False  # all that came before was a preamble
        elif label < row.label and not (place.has_begun or self._objective in row.metrics):
            place.row = None  # that was a setting, such as `epoch: 10`
        elif label < row.label:
            self._send(row)
            if label > (place.numbering.origin or 0):
                return None  # a remark about an earlier epoch
            new = self._open(Row(label, True))
            place.numbering.shift += row.label + place.numbering.natural_shift  # a new phase
            return new
        return self._open(Row(label, True))

    def _open(self, row: Row) -> Row:
        if before := self.place.row:
            self._send(before)
            if before.sightings:
                self._usual = (before.sightings, before.weights[self._objective])
        self.place.row = row
        return row

    def _send(self, row: Row, number: int | None = None) -> None:
        place, trial, numbering = self.place, self._trial, self.place.numbering
        if not row.is_counted and numbering.origin is not None:
            # It resumed with no epoch left to train, and printed only its closing figures.
            self._amend(row.metrics | numbering.last)
            return
        if not place.has_begun and row.is_counted:
            numbering.begin(row.label, row.metrics, place.done, place.goes_on)
        elif not place.has_begun:
            numbering.begin_uncounted(row.metrics, place.done, place.goes_on)
        place.has_begun = True
        if row.is_sent or not row.metrics:
            return
        number = number or row.label + numbering.shift
        if place.end is not None and number > place.end:
            self.has_overrun = not place.is_told or numbering.has_counted_again
            if self.has_overrun:
                return
            number = place.end  # it was told when to end, so these are that epoch's figures
        if number > trial.epoch and not trial.stopping:
            row.is_sent = True
            self._report(number, row.metrics)
        elif number == trial.epoch:
            row.is_sent = True
            self._amend(row.metrics)

    def _report(self, number: int, metrics: Metrics) -> None:
        place, trial, numbering = self.place, self._trial, self.place.numbering
        place.stride = number - trial.epoch if trial.epoch else 1
        # The objective first, since `Numbering` compares epochs by their first shared metric.
        numbering.last = dict(sorted(metrics.items(), key=lambda item: item[0] != self._objective))
        numbering.first = numbering.first or numbering.last
        # A program that was not told of this rung cannot pause at it, so it has no checkpoint here.
        is_rung = trial.until is not None and number >= trial.until and trial.until != place.end
        trial.report(metrics, None if is_rung else self._save, epoch=number)

    def _amend(self, metrics: Metrics) -> None:
        if self._trial.epoch:
            self._trial.amend(metrics)

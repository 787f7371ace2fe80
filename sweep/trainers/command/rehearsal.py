"""Tries a `metrics` pattern on lines that a program printed, to see what it would report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from sweep.errors import InputError
from sweep.spec.schema import Spec
from sweep.trainers.command.epochs import Epochs, Place
from sweep.trainers.command.lines import Doubt, Metrics, PatternReader
from sweep.worker.trial import Trial


class Reading(NamedTuple):
    """What a pattern made of the lines."""

    values: list[float]  # of the objective, one for each report
    score: float


@dataclass
class _Recorder:
    """Stands in for a new trial, and only keeps its reports."""

    budget: int | None
    until: int | None
    epoch: int = 0
    stopping: bool = False
    params: dict[str, Any] = field(default_factory=dict)
    reports: list[Metrics] = field(default_factory=list)

    def report(self, metrics: Metrics, save: None, epoch: int) -> None:
        self.epoch = epoch
        self.reports.append(dict(metrics))

    def amend(self, metrics: Metrics) -> None:
        self.reports[-1] |= metrics


def rehearse(spec: Spec, place: Place, lines: Iterable[tuple[str, bool]]) -> Reading | None:
    """What the pattern in `spec.metrics` reads, or None if that is nothing or is in doubt.

    `place` is the attempt's. Each of `lines` comes with whether it is a drawing of a bar.
    """
    objective, trial = spec.objective, _Recorder(spec.epochs, place.end)
    start = Place(end=place.end, is_told=place.is_told)
    epochs = Epochs(cast(Trial, trial), spec, start, None, is_strict=False)
    try:
        reader = PatternReader(str(spec.metrics), [each.metric for each in spec.objectives])
        for text, is_bar in lines:
            if line := reader.read(text, is_bar):
                epochs.add(line)
        epochs.finish(is_clean=True)
    except (Doubt, InputError):
        return None
    values = [each[objective.metric] for each in trial.reports if objective.metric in each]
    if not values or epochs.seems_shifted:
        return None
    return Reading(values, values[-1] if spec.score == "last" else max(values, key=objective.merit))

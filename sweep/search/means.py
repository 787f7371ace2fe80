"""A configuration's figures. Its seeds and folds stand or fall together, by their mean."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean, mean, stdev
from typing import Any

from sweep.spec.objective import UNSCORED, WORST, Standing
from sweep.spec.requirements import Metrics
from sweep.spec.schema import Spec
from sweep.store.state import TrialState

Repeats = list[TrialState]  # the trials of one configuration


def average(values: Sequence[float]) -> float:
    """The mean of `values`, which may be infinite, or so large that their sum would be."""
    try:
        return fmean(values)
    except (OverflowError, ValueError):
        return mean(values)  # exact, and far slower


def values_of(repeats: Repeats, metric: str) -> list[float]:
    """The value of `metric` at the scored epoch, for each of the trials that has one."""
    return [value for trial in repeats if (value := trial.value(metric)) is not None]


def mean_value(repeats: Repeats, metric: str) -> float | None:
    """The mean of `values_of`. A configuration that `is_spoilt` has none."""
    if len(repeats) == 1:
        return repeats[0].value(metric)
    values = values_of(repeats, metric)
    return average(values) if values and not is_spoilt(repeats) else None


def is_spoilt(repeats: Repeats) -> bool:
    """Whether a trial diverged, or a fold failed: a mean of the other folds would not compare."""
    return any(t.status == "diverged" or (t.status == "failed" and t.folds) for t in repeats)


def deviation(repeats: Repeats, metric: str) -> float | None:
    """The standard deviation of `values_of`, if there are several."""
    return stdev(values) if len(values := values_of(repeats, metric)) > 1 else None


def metrics_at(spec: Spec, trial: TrialState, epoch: int, latest: bool = False) -> Metrics:
    """The metrics of the score that a trial had on reaching `epoch`, or of its `latest` value."""
    last_row = bisect_left(trial.history.epochs, epoch)
    rows = [entry for entry in trial.history.standings(spec) if entry[0] <= last_row]
    counted = rows[-1:] if latest or spec.score == "last" else rows
    return trial.history.row(max(counted, key=itemgetter(1))[0]) if rows else {}


def merit_at(spec: Spec, trial: TrialState, epoch: int) -> float:
    """The merit of the score that a trial had on reaching `epoch`."""
    return spec.objective.merit(metrics_at(spec, trial, epoch).get(spec.objective.metric))


def means_of(spec: Spec, results: list[Metrics]) -> Metrics:
    """The mean of each metric that ranking needs, of those that all of these `results` have."""
    columns: dict[str, list[Any]] = {n: [r.get(n) for r in results] for n in spec.ranked_names}
    return {
        name: average(values) for name, values in columns.items() if values and None not in values
    }


def joint_standing(spec: Spec, results: list[Metrics]) -> Standing:
    """The standing of the means of a configuration's `results`.

    One of them must also meet `require` by itself, since its model is the one that comes out.
    """
    closeness, merit = spec.standing(means_of(spec, results))
    if spec.require and len(results) > 1:
        closeness = min(closeness, -min(map(spec.shortfall, results)))
    return closeness, merit


def results_of(spec: Spec, repeats: Repeats) -> list[Metrics]:
    """The metrics that ranking needs, for each of the trials that has a score."""
    metric = spec.objective.metric
    return [trial.ranked_values(spec) for trial in repeats if trial.value(metric) is not None]


def standing_of(spec: Spec, repeats: Repeats) -> Standing:
    """The key that ranks a configuration."""
    if (merit := spec.objective.merit(mean_value(repeats, spec.objective.metric))) == WORST:
        return UNSCORED
    return joint_standing(spec, results_of(spec, repeats)) if spec.require else (0.0, merit)


def is_feasible(spec: Spec, repeats: Repeats) -> bool:
    """Whether a configuration has a score and meets `require`."""
    return standing_of(spec, repeats)[0] == 0


def is_on_target(spec: Spec, repeats: Repeats) -> bool:
    """Whether a configuration is feasible, and its mean is as good as `stop.target`."""
    return standing_of(spec, repeats) >= (0, spec.objective.merit(spec.stop.target))

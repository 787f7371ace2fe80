"""Which trials are best. A configuration's seeds and folds stand or fall by their mean.

`Spec.standing` orders metrics. Here it orders trials, for `best` and for every scheduler.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import ge, itemgetter
from statistics import fmean, mean, stdev
from typing import Any, NamedTuple

from sweep.spec.names import configuration_key
from sweep.spec.objective import UNSCORED, WORST, Standing
from sweep.spec.requirements import Metrics
from sweep.spec.schema import Spec
from sweep.store.confirmations import Confirmation
from sweep.store.state import State, TrialState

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


def current_configurations(state: State) -> Iterable[Repeats]:
    """The trials of each configuration in today's space. Quicker than `state.configurations`."""
    if all(run.spec.trials_each == 1 for run in state.runs):
        return ([trial] for trial in state.trials if trial.current)
    return state.configurations.values()


def meets_target(state: State, repeats: Repeats) -> bool:
    """Whether this configuration has reached `stop.target` for good."""
    spec, objective = state.spec, state.spec.objective
    if spec.stop.target is None or len(repeats) < spec.trials_each:
        return False
    # A best epoch cannot be taken back, but a last epoch can.
    if spec.score == "last" and any(trial.status != "complete" for trial in repeats):
        return False
    if any(state.score(trial) is None for trial in repeats):
        return False
    return standing_of(spec, repeats) >= (0, objective.merit(spec.stop.target))


def is_target_met(state: State) -> bool:
    """Whether any configuration has reached `stop.target`."""
    return state.spec.stop.target is not None and any(
        meets_target(state, repeats) for repeats in current_configurations(state)
    )


class Contender(NamedTuple):
    """A configuration in a confirmation: its trials in the search, and those with new seeds."""

    confirmation: Confirmation
    number: int
    repeats: Repeats
    reruns: Repeats

    @property
    def has_come_through(self) -> bool:
        """Whether it completed with every new seed."""
        return all(trial.status == "complete" for trial in self.reruns)


def confirmed(state: State) -> list[Contender]:
    """The contenders of the newest valid confirmation that has finished, best first."""

    def key(contender: Contender) -> tuple[bool, bool, Standing]:
        standing = standing_of(state.spec, contender.reruns)
        return standing[0] == 0, contender.has_come_through, standing

    for asked in state.valid_confirmations:
        contenders = [
            Contender(
                asked, n, state.repeats_of(state.trials[n]), state.confirmations.reruns(asked, n)
            )
            for n in asked.contenders
        ]
        ended = sum(state.confirmations.is_decided(t) for each in contenders for t in each.reruns)
        if ended == len(contenders) * len(asked.seeds) * (state.spec.folds or 1):
            return sorted(contenders, key=key, reverse=True)
    return []


def rank(
    state: State,
    count: int,
    among: Iterable[Repeats] | None = None,
    with_infeasible: bool = False,
    heeds_confirmation: bool = True,
) -> list[Repeats]:
    """The best `count` scored configurations, best first. Complete ones come before the rest.

    Those that break `require` are left out, or `with_infeasible` come last, the closest first.
    A confirmation overrules the search. Unless `among` is given, it also lends its reruns to a
    configuration whose own trials stopped short or have lost their models.
    """
    spec, contenders = state.spec, confirmed(state) if heeds_confirmation else []
    places = _confirmed_places(spec, contenders)
    entries = (
        (
            place > 0 or key[0] == 0,
            place,
            is_complete(state, repeats) or meets_target(state, repeats),
            key,
            repeats,
        )
        for repeats in (current_configurations(state) if among is None else among)
        if (key := standing_of(spec, repeats))[1] > WORST
        if (place := places.get(repeats[0].number, 0)) > -math.inf or with_infeasible
        if with_infeasible or place > 0 or key[0] == 0
    )
    # Of equals, the earliest stays in front.
    best = [repeats for *_, repeats in heapq.nlargest(count, entries, itemgetter(0, 1, 2, 3))]
    lent = {
        each.number: each.reruns
        for each in (contenders if among is None else ())
        if places.get(each.number, 0) > 0 and _needs_reruns(state, each)
    }
    return [lent.get(repeats[0].number, repeats) for repeats in best] if lent else best


def candidates(state: State, count: int) -> list[Repeats]:
    """The best `count` to confirm, by the search alone, and less those that `sweep stop` ended."""
    wanted = (r for r in current_configurations(state) if not any(t.is_stopped for t in r))
    distinct: dict[str, Repeats] = {}
    for repeats in rank(state, len(state.trials), wanted, heeds_confirmation=False):
        if len(distinct) == count:
            break
        # A function that suggests its own values may have been given the same ones twice.
        distinct.setdefault(configuration_key(repeats[0].configuration or {}, {}), repeats)
    return list(distinct.values())


def _needs_reruns(state: State, contender: Contender) -> bool:
    """Whether only the contender's reruns have a model, or a feasible result in full."""
    own, rerun = (best_repeat(state, each) for each in (contender.repeats, contender.reruns))
    is_sound = is_complete(state, contender.repeats) and is_feasible(state.spec, contender.repeats)
    return not is_sound or (own.dropped and not rerun.dropped)


def _confirmed_places(spec: Spec, contenders: list[Contender]) -> dict[int, float]:
    """For each contender, a number that is above 0 if it goes before the unconfirmed."""
    places: dict[int, float] = {}
    for place, each in enumerate(reversed(contenders)):
        standing = standing_of(spec, each.reruns)
        if standing[1] > WORST and standing[0] < 0:
            places[each.number] = -math.inf  # it breaks `require`
        elif any(trial.status == "diverged" for trial in each.reruns):
            places[each.number] = -1
        # A baseline earns a place only by beating a leader that has one.
        elif each.has_come_through and (
            each.number in each.confirmation.leaders or max(places.values(), default=0) > 0
        ):
            places[each.number] = place + 1
    return places


def leaders(state: State, count: int) -> list[TrialState]:
    """One trial for each of the best `count` configurations."""
    return [best_repeat(state, repeats) for repeats in rank(state, count)]


def best_repeat(state: State, repeats: Repeats) -> TrialState:
    """The trial that stands for a configuration: its best, of those that still have a model."""

    def key(trial: TrialState) -> tuple[bool, bool, bool, Standing]:
        standing = state.spec.standing(trial.ranked_values(state.spec))
        return standing[1] > WORST, standing[0] == 0, not trial.dropped, standing

    return max(repeats, key=key)


def pareto_front(state: State) -> list[Repeats]:
    """The configurations that no other beats on every objective, best first by the first.

    As in `rank`, those that are not complete count only while none is.
    """
    objectives, scored = state.spec.objectives, []
    places = _confirmed_places(state.spec, confirmed(state))
    for repeats in current_configurations(state):
        merits = [each.merit(mean_value(repeats, each.metric)) for each in objectives]
        is_refuted = places.get(repeats[0].number, 0) < 0
        if WORST not in merits and is_feasible(state.spec, repeats) and not is_refuted:
            scored.append((merits, repeats))
    complete = [entry for entry in scored if is_complete(state, entry[1])]
    front: list[tuple[list[float], Repeats]] = []
    # In this order a configuration can be beaten only by an earlier one: most likely the latest,
    # and with two objectives always by the latest too.
    for merits, repeats in sorted(complete or scored, key=itemgetter(0), reverse=True):
        rivals = front[-1:] if len(merits) == 2 else reversed(front)
        if not any(other != merits and all(map(ge, other, merits)) for other, _ in rivals):
            front.append((merits, repeats))
    return [repeats for _, repeats in front]


def is_complete(state: State, repeats: Repeats) -> bool:
    """Whether all of a configuration's trials have finished. Such ones rank before the rest."""
    first = repeats[0]
    if first.parent is not None and first.dropped and first.is_short_of(state.spec):
        return False  # it has no checkpoint to go on from, so it never gets today's budget
    return sum(trial.has_result for trial in repeats) >= state.spec.trials_each

"""Which trials are best. Repeats of one set of parameters stand or fall by their mean."""

import heapq
from collections.abc import Iterable
from statistics import fmean

from sweep.store.state import State, TrialState


def mean_value(members: list[TrialState], metric: str) -> float | None:
    """The mean over those members that have one. A set with a diverged member has none."""
    if any(trial.status == "diverged" for trial in members):
        return None
    values = [value for trial in members if (value := trial.value(metric)) is not None]
    return fmean(values) if values else None


def current_sets(state: State) -> Iterable[list[TrialState]]:
    if all(run.spec.repeats == 1 for run in state.runs):
        return ([trial] for trial in state.trials if trial.current)
    return state.sets().values()


def meets_target(state: State, members: list[TrialState]) -> bool:
    spec = state.spec
    if spec.stop.target is None or len(members) < spec.repeats:
        return False
    # A best epoch cannot be taken back, but a last epoch can.
    if spec.score == "last" and any(trial.status != "complete" for trial in members):
        return False
    if any(state.score(trial) is None for trial in members):
        return False
    mean = mean_value(members, spec.objective.metric)
    return mean is not None and spec.objective.sign * (mean - spec.stop.target) >= 0


def rank(
    state: State, count: int, sets: Iterable[list[TrialState]] | None = None
) -> list[list[TrialState]]:
    """The best `count` scored sets, best first. Complete ones come before the rest."""
    spec = state.spec
    metric, sign = spec.objective.metric, spec.objective.sign
    entries = []
    for members in current_sets(state) if sets is None else sets:
        mean = members[0].value(metric) if len(members) == 1 else mean_value(members, metric)
        if mean is not None:
            complete = sum(trial.status == "complete" for trial in members) >= spec.repeats
            preferred = complete or meets_target(state, members)
            entries.append((preferred, sign * mean, -members[0].number, members))
    return [entry[-1] for entry in heapq.nlargest(count, entries)]


def leaders(state: State, count: int) -> list[TrialState]:
    """One trial for each of the best sets: the member that scored best."""
    sign = state.spec.objective.sign

    def signed_score(trial: TrialState) -> float:
        score = state.score(trial)
        return float("-inf") if score is None else sign * score

    return [max(members, key=signed_score) for members in rank(state, count)]

"""Which trials are best. Repeats of one set of parameters stand or fall by their mean."""

import heapq
from collections.abc import Iterable
from operator import ge, itemgetter
from statistics import fmean

from sweep.store.state import State, TrialState


def mean_value(members: list[TrialState], metric: str) -> float | None:
    """The mean over those members that have one. A set with a diverged member has none."""
    if len(members) == 1:
        return members[0].value(metric)
    if any(trial.status == "diverged" for trial in members):
        return None
    values = [value for trial in members if (value := trial.value(metric)) is not None]
    return fmean(values) if values else None


def current_sets(state: State) -> Iterable[list[TrialState]]:
    if all(run.spec.repeats == 1 for run in state.runs):
        return ([trial] for trial in state.trials if trial.current)
    return state.sets.values()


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


def is_target_met(state: State) -> bool:
    return any(meets_target(state, members) for members in current_sets(state))


def rank(
    state: State, count: int, sets: Iterable[list[TrialState]] | None = None
) -> list[list[TrialState]]:
    """The best `count` scored sets, best first. Complete ones come before the rest."""
    spec = state.spec
    metric, sign = spec.objective.metric, spec.objective.sign
    entries = (
        (_is_complete(state, members) or meets_target(state, members), sign * mean, members)
        for members in (current_sets(state) if sets is None else sets)
        if (mean := mean_value(members, metric)) is not None
    )
    # Of equals, the earliest stays in front.
    return [members for *_, members in heapq.nlargest(count, entries, itemgetter(0, 1))]


def leaders(state: State, count: int) -> list[TrialState]:
    """One trial for each of the best sets."""
    return [best_member(state, members) for members in rank(state, count)]


def best_member(state: State, members: list[TrialState]) -> TrialState:
    sign = state.spec.objective.sign

    def merit(trial: TrialState) -> tuple[bool, bool, float]:
        score = state.score(trial)
        return score is not None, not trial.dropped, sign * (score or 0)

    return max(members, key=merit)


def pareto_front(state: State) -> list[list[TrialState]]:
    """The sets that no other beats on every objective, by the first objective, best first.

    As in `rank`, sets that are not complete count only while none is.
    """
    spec = state.spec
    scored = []
    for members in current_sets(state):
        values = [mean_value(members, objective.metric) for objective in spec.objectives]
        pairs = zip(spec.objectives, values, strict=True)
        signed = [o.sign * value for o, value in pairs if value is not None]
        if len(signed) == len(values):
            scored.append((signed, members))
    complete = [entry for entry in scored if _is_complete(state, entry[1])]
    front: list[tuple[list[float], list[TrialState]]] = []
    # In this order a set can be beaten only by an earlier one: most likely the latest, and with
    # two objectives always by the latest too.
    for signed, members in sorted(complete or scored, key=itemgetter(0), reverse=True):
        rivals = front[-1:] if len(signed) == 2 else reversed(front)
        if not any(other != signed and all(map(ge, other, signed)) for other, _ in rivals):
            front.append((signed, members))
    return [members for _, members in front]


def _is_complete(state: State, members: list[TrialState]) -> bool:
    return [trial.status for trial in members].count("complete") >= state.spec.repeats

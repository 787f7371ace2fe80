"""Which trials are best.

`Spec.standing` orders metrics. Here it orders configurations, for `best` and every view.
"""

import heapq
import math
from collections.abc import Iterable
from operator import ge, itemgetter

from sweep.search.contenders import Contender, confirmed, confirmed_places
from sweep.search.means import (
    Repeats,
    is_feasible,
    is_on_target,
    mean_value,
    standing_of,
)
from sweep.spec.names import configuration_key
from sweep.spec.objective import WORST, Standing
from sweep.store.state import State, TrialState


def current_configurations(state: State) -> Iterable[Repeats]:
    """The trials of each configuration in today's space. Quicker than `state.configurations`."""
    if all(run.spec.trials_each == 1 for run in state.runs):
        return ([trial] for trial in state.trials if trial.current)
    return state.configurations.values()


def has_hit_target(state: State, repeats: Repeats) -> bool:
    """Whether these trials of one configuration have reached `stop.target` for good."""
    spec = state.spec
    if spec.stop.target is None or len(repeats) < spec.trials_each:
        return False
    # A best epoch cannot be taken back, but a last epoch can.
    if spec.score == "last" and any(trial.status != "complete" for trial in repeats):
        return False
    if any(state.score(trial) is None for trial in repeats):
        return False
    return is_on_target(spec, repeats)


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
    places = confirmed_places(spec, contenders)
    entries = []
    for repeats in current_configurations(state) if among is None else among:
        standing, place = standing_of(spec, repeats), places.get(repeats[0].number, 0)
        meets_require = place > 0 or (standing[0] == 0 and place > -math.inf)
        if standing[1] > WORST and (meets_require or with_infeasible):
            is_done = is_complete(state, repeats) or has_hit_target(state, repeats)
            entries.append(((meets_require, place, is_done, standing), repeats))
    # Of equals, the earliest stays in front.
    best = [repeats for _, repeats in heapq.nlargest(count, entries, itemgetter(0))]
    lent = {
        each.number: each.reruns
        for each in (contenders if among is None else ())
        if places.get(each.number, 0) > 0 and _needs_reruns(state, each)
    }
    return [lent.get(repeats[0].number, repeats) for repeats in best] if lent else best


def candidates(state: State, count: int, among: Iterable[Repeats] | None = None) -> list[Repeats]:
    """The best `count` to confirm, by the search alone, and less those that `sweep stop` ended."""
    among = current_configurations(state) if among is None else among
    wanted = [repeats for repeats in among if not any(trial.is_stopped for trial in repeats)]
    width = count
    while True:
        best = rank(state, width, wanted, heeds_confirmation=False)
        distinct: dict[tuple[str, int | None, int], Repeats] = {}
        for repeats in best:
            # A function that suggests its own values may have been given the same ones twice.
            values = configuration_key((first := repeats[0]).configuration or {}, {})
            distinct.setdefault((values, first.parent, first.parent_epoch), repeats)
        if len(distinct) >= count or len(best) < width:
            return list(distinct.values())[:count]
        width *= 8


def _needs_reruns(state: State, contender: Contender) -> bool:
    """Whether only the contender's reruns have a model, or a feasible result in full."""
    own, rerun = (best_repeat(state, each) for each in (contender.repeats, contender.reruns))
    is_sound = is_complete(state, contender.repeats) and is_feasible(state.spec, contender.repeats)
    return not is_sound or (own.dropped and not rerun.dropped)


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
    places = confirmed_places(state.spec, confirmed(state))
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

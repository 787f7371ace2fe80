"""The numbers behind the report's charts and table."""

import math
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from sweep.results.leaders import Leader, ranked_leaders
from sweep.search.contenders import confirmed, confirmed_places
from sweep.search.means import mean_value
from sweep.search.ranking import current_configurations, has_hit_target, is_complete
from sweep.search.schedulers.asha import rung_counts
from sweep.spec.domains import canonical
from sweep.store.state import State, TrialState
from sweep.views.report.columns import trial_columns
from sweep.views.report.curves import curve_data
from sweep.views.report.importance import importance
from sweep.views.text import one_line

_FAVOURED_CURVES = 100


def chart_data(state: State, pareto: list[Leader], ancestors: list[int]) -> dict[str, Any]:
    """All that the page's script draws, as plain data for JSON.

    `pareto` is the Pareto front, and `ancestors` numbers the trials of the best one's lineage.
    The script ranks nothing: `groups` has the configurations in the order of `sweep best`.
    """
    spec, trials = state.spec, state.trials
    ranked = ranked_leaders(state)
    scored = ranked + _unranked(state, ranked)
    # Each begins with the trial that stands for it.
    groups = [[t.number for t in dict.fromkeys([c.trial, *c.repeats])] for c in scored]
    shares, weighed = importance(state)
    return {
        "columns": trial_columns(state, scored),
        "groups": groups,
        "ranked": len(ranked),
        "handicaps": _handicaps(state, scored, len(ranked)),
        "budget": spec.epochs,
        "folders": [None if trial.source else trial.name for trial in trials],
        "finished": _run_seconds(state),
        "curves": curve_data(state, {*ancestors, *(g[0] for g in groups[:_FAVOURED_CURVES])}),
        "importance": [[one_line(name), share] for name, share in shares.items()],
        "weighed": weighed,
        "pareto": [leader.trial.number for leader in pareto],
        "rungs": [{"epoch": rung.epoch, "reached": rung.reached} for rung in rung_counts(state)],
        "ancestors": ancestors,
        "branches": [[t.number, t.parent, t.parent_epoch] for t in trials if t.parent is not None],
    }


def _unranked(state: State, ranked: list[Leader]) -> list[Leader]:
    """What has a score but cannot be the best: it breaks `require`, or does not count today."""
    objective, placed = state.spec.objective, {t for leader in ranked for t in leader.repeats}
    has_means = state.spec.trials_each > 1 or any(leader.repeats[1:] for leader in ranked)
    reruns, outside = set(state.reruns), dict[Any, list[TrialState]]()
    for trial in state.trials:
        if not trial.current and trial not in placed:
            key = (trial.confirms, trial in reruns, trial.folds, canonical(trial.params))
            outside.setdefault(key if has_means and not trial.source else trial, []).append(trial)
    rest = [
        *(each for each in current_configurations(state) if each[0] not in placed),
        *outside.values(),
    ]
    found = [Leader(each, state) for each in rest if mean_value(each, objective.metric) is not None]
    return sorted(found, key=lambda leader: objective.merit(leader.score), reverse=True)


def _handicaps(state: State, scored: list[Leader], ranked: int) -> dict[str, list[int]]:
    """Each reason to rank behind the others whatever the score, and the trials that it holds for.

    The first `ranked` of the `scored` configurations are those that could be the best.
    """
    places = confirmed_places(state.spec, confirmed(state))
    handicaps: dict[str, list[int]] = {}
    for index, leader in enumerate(scored):
        repeats, first, place = leader.repeats, leader.repeats[0], places.get(leader.origin, 0)
        if index < ranked and place >= 0:
            if place or is_complete(state, repeats) or has_hit_target(state, repeats):
                continue
            reason = "stopped early or unfinished"
        elif first.source:
            reason = "imported"
        elif first.confirms is not None:
            reason = "a rerun by sweep confirm"
        elif not first.current:
            reason = "outside today's sweep file"
        elif place > 0:
            reason = "its reruns stand for it"
        elif place < 0:
            reason = "broke require on new seeds" if place == -math.inf else "diverged on new seeds"
        else:
            reason = "breaks require"
        handicaps.setdefault(reason, []).extend(trial.number for trial in repeats)
    return handicaps


def _run_seconds(state: State) -> list[float | None]:
    """When each trial ended, on a clock that stands still between runs."""
    starts = [run.time for run in state.runs]
    lengths = [0.0] * len(starts)
    ends = {}  # the run in which each trial ended, and how many seconds into it
    for trial in state.trials:
        if trial.finished_at is not None:
            run = max(bisect_right(starts, trial.finished_at) - 1, 0)
            ends[trial.number] = run, trial.finished_at - starts[run]
            lengths[run] = max(lengths[run], trial.finished_at - starts[run])
    before = [0.0, *accumulate(lengths)]
    clock = {number: round(before[run] + seconds, 2) for number, (run, seconds) in ends.items()}
    return [clock.get(trial.number) for trial in state.trials]

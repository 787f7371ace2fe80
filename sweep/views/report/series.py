"""The numbers behind the report's charts and table, by column."""

import math
import random
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from sweep.results.leaders import Leader, ranked_leaders
from sweep.results.tables import column_names
from sweep.search.schedulers.asha import rung_counts
from sweep.spec.credentials import redact
from sweep.spec.domains import Range, canonical, is_number
from sweep.spec.names import short
from sweep.store.state import State, TrialState
from sweep.views.report.importance import importance
from sweep.views.text import one_line

_CURVES = 300
_CURVE_POINTS = 200
_TEXTS = ("imported", "current", "feasible", "error")
_CHARTED_METRICS = 12
_LONGEST_ERROR = 300


def chart_data(state: State, pareto: list[Leader], ancestors: list[int]) -> dict[str, Any]:
    """All that the page's script draws, as plain data for JSON.

    `pareto` is the Pareto front, and `ancestors` numbers the trials of the best one's lineage.
    """
    spec, trials = state.spec, state.trials
    parameters, metrics = column_names(state)
    ranked = ranked_leaders(state)
    best_first = dict.fromkeys(t for leader in ranked for t in (leader.trial, *leader.repeats))
    order = [trial.number for trial in best_first if state.score(trial) is not None]
    objectives = [objective.metric for objective in spec.objectives]
    charted = list(dict.fromkeys([*objectives, *metrics]))[:_CHARTED_METRICS]
    columns = [
        _column("trial", "fact", [trial.number for trial in trials]),
        _column("status", "fact", [trial.status for trial in trials], is_text=True),
        *(_metric(trials, name, metrics[name], "objective") for name in objectives),
        *(_parameter(state, name, parameters[name]) for name in spec.space.swept),
        *(_metric(trials, n, metrics[n], "metric") for n in metrics if n not in objectives),
        _column("best_epoch", "fact", [trial.best_epoch for trial in trials]),
        _column("epochs", "fact", [trial.epoch for trial in trials]),
        _column("seconds", "fact", [_json_number(trial.seconds) for trial in trials]),
    ]
    optional: dict[str, list[Any]] = {
        "seed": [trial.seed if spec.repeats > 1 else None for trial in trials],
        "fold": [trial.fold for trial in trials],
        "revision": [trial.revision if state.run.revision else None for trial in trials],
        "parent": [trial.parent for trial in trials],
        "imported": ["true" if trial.source else None for trial in trials],
        "current": [None if trial.current else "false" for trial in trials],
        "feasible": [_word(state.is_feasible(t)) if spec.require else None for t in trials],
        "error": [t.error and one_line(redact(t.error)[:_LONGEST_ERROR]) for t in trials],
    }
    for name, values in optional.items():
        if any(value is not None for value in values):
            columns.append(_column(name, "fact", values, is_text=name in _TEXTS))
    return {
        "columns": columns,
        "sign": spec.objective.sign,
        "order": order,
        "folders": [trial.name for trial in trials],
        "finished": _run_seconds(state),
        "curves": _curves(state, order, charted, ancestors),
        "importance": [[one_line(name), share] for name, share in importance(state).items()],
        "pareto": _pareto(ranked, pareto) if pareto else None,
        "rungs": [{"epoch": rung.epoch, "reached": rung.reached} for rung in rung_counts(state)],
        "ancestors": ancestors,
        "branches": [[t.number, t.parent, t.parent_epoch] for t in trials if t.parent is not None],
    }


def _column(name: str, role: str, values: list[Any], **more: Any) -> dict[str, Any]:
    return {"name": one_line(name), "role": role, "values": values, **more}


def _json_number(value: float | None) -> float | None:
    """A value in few digits, to keep the page small. None stands for NaN and infinity."""
    return float(f"{value:.7g}") if value is not None and math.isfinite(value) else None


def _metric(trials: list[TrialState], name: str, column: str, role: str) -> dict[str, Any]:
    return _column(column, role, [_json_number(trial.value(name)) for trial in trials])


def _parameter(state: State, name: str, column: str) -> dict[str, Any]:
    domain = state.spec.space.parameters[name].domain
    configurations = [trial.configuration or trial.params for trial in state.trials]
    given = [params[name] for params in configurations if name in params]
    if domain.is_numeric and all(is_number(value) and math.isfinite(value) for value in given):
        is_log = domain.log if isinstance(domain, Range) else _looks_log(sorted(domain.values()))
        values = [params.get(name) for params in configurations]
        return _column(column, "parameter", values, log=is_log and all(v > 0 for v in given))
    listed = [] if isinstance(domain, Range) else list(domain.values())
    choices = {canonical(value): value for value in (*listed, *given)}
    labels = {key: one_line(short(value)) for key, value in choices.items()}
    if len(set(labels.values())) < len(labels):
        labels = {key: one_line(key) for key in choices}
    texts = [labels[canonical(c[name])] if name in c else None for c in configurations]
    return _column(column, "parameter", texts, is_text=True, choices=list(labels.values()))


def _looks_log(values: list[float]) -> bool:
    """Whether listed values span a wide ratio with growing gaps, as 16, 64, 256 do."""
    is_wide = len(values) > 2 and 0 < 8 * values[0] <= values[-1]
    return is_wide and values[-1] - values[-2] > 1.5 * (values[1] - values[0])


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


def _curves(
    state: State, order: list[int], metrics: list[str], ancestors: list[int]
) -> dict[str, Any]:
    """The learning curves of the best trials in `order`, and of a sample of the rest."""
    reporting = [trial.number for trial in state.trials if len(trial.history)]
    if all(len(state.trials[number].history) == 1 for number in reporting):
        return {"metrics": [], "trials": {}}
    chosen = {*order[: _CURVES // 3], *ancestors}
    rest = [number for number in reporting if number not in chosen]
    chosen.update(random.Random(0).sample(rest, min(len(rest), max(_CURVES - len(chosen), 0))))
    curves = {}
    for number in sorted(chosen.intersection(reporting)):
        trial = state.trials[number]
        history, last = trial.history, len(trial.history) - 1
        stride = math.ceil(len(history) / _CURVE_POINTS)
        rows = sorted({*range(0, last, stride), trial.scored or 0, last})
        columns = [history.metrics.get(name) for name in metrics]
        values = [[_json_number(each[row]) for row in rows] if each else [] for each in columns]
        curves[number] = {"epochs": [history.epochs[row] for row in rows], "values": values}
    return {"metrics": list(map(one_line, metrics)), "trials": curves}


def _pareto(ranked: list[Leader], front: list[Leader]) -> dict[str, Any]:
    """The Pareto chart's data. A configuration is drawn once, at the means of its repeats."""
    objectives = front[0].spec.objectives
    means = {c.trial.number: [_json_number(c.mean(o.metric)) for o in objectives] for c in ranked}
    return {"front": [leader.trial.number for leader in front], "means": means}


def _word(truth: bool | None) -> str | None:
    return None if truth is None else str(truth).lower()

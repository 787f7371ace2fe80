"""The trials as columns, which the page's table, filter and charts all read.

A column has a `name`, a `role` and `values`: one for each trial, or a single one that all share.
A column of text lists its `choices`, and its values are places in that list.
"""

import math
from typing import Any, get_args

from sweep.protocol import Status
from sweep.results.leaders import Leader, confirmed_means
from sweep.results.tables import column_names, distinct_columns
from sweep.spec.credentials import redact
from sweep.spec.domains import Range, canonical, is_number
from sweep.spec.names import short
from sweep.store.state import State, TrialState
from sweep.views.text import one_line

Column = dict[str, Any]

_LONGEST_ERROR = 300
_KEPT_DIGITS = 7  # of metrics other than the objectives, to keep the page small
_LARGEST_EXACT = 2**53  # JavaScript rounds larger integers


def trial_columns(state: State, scored: list[Leader]) -> list[Column]:
    """Every column, in the table's order. `scored` are the configurations that have a score."""
    spec, trials = state.spec, state.trials
    parameters, metrics = column_names(state)
    objectives = spec.objective_names
    others = dict.fromkeys(name for name in (*spec.ranked_names, *metrics) if name in metrics)
    swept_first = dict.fromkeys([*spec.space.swept, *parameters])
    taken = [*parameters.values(), *metrics.values()]
    columns = [
        _column("trial", "fact", [trial.number for trial in trials]),
        _texts("status", [trial.status for trial in trials], get_args(Status)),
        _column("epochs", "fact", [trial.epoch for trial in trials]),
        *_means(state, scored, taken),
        *(
            _column(metrics[name], "objective", [_finite(trial.value(name)) for trial in trials])
            for name in objectives
        ),
    ]
    if confirmed := confirmed_means(state):
        means = [_finite(confirmed.get(_origin(state, trial))) for trial in trials]
        [name] = distinct_columns(["confirmed"], "score_", taken).values()
        columns.append(_column(name, "confirmed", means))
    columns += [_parameter(state, name, parameters[name]) for name in swept_first]
    has_seeds = any(trial.seed != spec.seed for trial in trials)
    optional: dict[str, list[Any]] = {
        "seed": [trial.seed if has_seeds else None for trial in trials],
        "fold": [trial.fold for trial in trials],
        "confirms": [trial.confirms for trial in trials],
        "parent": [trial.parent for trial in trials],
        "revision": [trial.revision if state.run.revision else None for trial in trials],
    }
    for name, values in optional.items():
        if any(value is not None for value in values):
            columns.append(_column(name, "fact", values))
    if spec.require:
        columns.append(_truths("feasible", [state.is_feasible(trial) for trial in trials]))
    if state.imported:
        columns.append(_truths("imported", [bool(trial.source) for trial in trials]))
    if not all(trial.current or trial.source or trial.confirms is not None for trial in trials):
        columns.append(_truths("current", [trial.current for trial in trials]))
    columns.append(_column("best_epoch", "fact", [trial.best_epoch for trial in trials]))
    for name in others:
        if name not in objectives:
            values = [_rounded(trial.value(name)) for trial in trials]
            columns.append(_column(metrics[name], "metric", values, kept=_KEPT_DIGITS))
    seconds = [_rounded(trial.seconds) for trial in trials]
    columns.append(_column("seconds", "fact", seconds, kept=_KEPT_DIGITS))
    errors = [t.error and one_line(redact(t.error)[:_LONGEST_ERROR]) for t in trials]
    return [*columns, _texts("error", errors)] if any(errors) else columns


def _origin(state: State, trial: TrialState) -> int:
    """The first trial in the search of this trial's configuration."""
    return Leader(state.repeats_of(trial) if trial.current else [trial], state).origin


def _column(name: str, role: str, values: list[Any], **more: Any) -> Column:
    is_shared = len(set(values)) == 1
    return {
        "name": one_line(name),
        "role": role,
        "values": values[:1] if is_shared else values,
    } | more


def _texts(name: str, texts: list[Any], known: tuple[str, ...] = ()) -> Column:
    choices = dict.fromkeys(text for text in (*known, *texts) if text is not None)
    places = {text: place for place, text in enumerate(choices)}
    return _column(name, "fact", list(map(places.get, texts)), choices=list(choices))


def _truths(name: str, truths: list[bool | None]) -> Column:
    words = [None if truth is None else str(truth).lower() for truth in truths]
    return _texts(name, words, ("true", "false"))


def _finite(value: float | None) -> float | None:
    """None stands for NaN and infinity, which JSON lacks."""
    return value if value is not None and math.isfinite(value) else None


def _rounded(value: float | None) -> float | None:
    return _finite(value and float(f"{value:.{_KEPT_DIGITS}g}"))


def _means(state: State, scored: list[Leader], taken: list[str]) -> list[Column]:
    """For each objective, the mean that ranks each trial's configuration, if it has repeats."""
    if all(len(leader.repeats) == 1 for leader in scored):
        return []
    objectives = state.spec.objective_names
    names = distinct_columns(["mean", *(f"{n}_mean" for n in objectives[1:])], "score_", taken)
    columns = []
    for metric, name in zip(objectives, names.values(), strict=True):
        means: dict[int, float | None] = {}
        for leader in scored:
            means |= dict.fromkeys((t.number for t in leader.repeats), _finite(leader.mean(metric)))
        columns.append(_column(name, "mean", [means.get(t.number) for t in state.trials]))
    return columns


def _parameter(state: State, name: str, column: str) -> Column:
    """Its role is "parameter" if it is swept, "fixed" if all trials share it, or else "derived"."""
    space = state.spec.space
    domain = space.parameters[name].domain if name in space.swept else None
    listed = [] if domain is None or isinstance(domain, Range) else list(domain.values())
    configurations = [trial.configuration or trial.params for trial in state.trials]
    given = [params[name] for params in configurations if name in params]
    if all(is_number(value) and abs(value) <= _LARGEST_EXACT for value in (*listed, *given)):
        values = [params.get(name) for params in configurations]
        is_log = domain.log if isinstance(domain, Range) else _looks_log(sorted(listed))
        more: Column = {"log": is_log and all(value > 0 for value in given)}
    else:
        choices = {canonical(value): value for value in (*listed, *given)}
        places = {key: place for place, key in enumerate(choices)}
        values = [places[canonical(c[name])] if name in c else None for c in configurations]
        spellings = [one_line(redact(key)) for key in choices]
        labels = [one_line(redact(short(value))) for value in choices.values()]
        is_clear = len(set(labels)) == len(labels) and all(labels)
        more = {"choices": labels if is_clear else spellings, "spellings": spellings}
    role = "parameter" if domain else "derived" if len({*values} - {None}) > 1 else "fixed"
    return _column(column, role, values, **more)


def _looks_log(values: list[float]) -> bool:
    """Whether listed values span a wide ratio with growing gaps, as 16, 64, 256 do."""
    is_wide = len(values) > 2 and 0 < 8 * values[0] <= values[-1]
    return is_wide and values[-1] - values[-2] > 1.5 * (values[1] - values[0])

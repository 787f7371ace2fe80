"""The trials as columns, which the page's table, filter and charts all read.

A column has a `name`, a `role` and `values`: one for each trial, or a single one that all share.
A column of text lists its `choices`, and its values are places in that list. Among numbers,
infinity is the text `inf`, since JSON lacks it.
"""

import math
import re
from typing import Any, get_args

from sweep.protocol import Status
from sweep.results.leaders import Leader, confirmed_means
from sweep.results.tables import column_names, distinct_columns, results_table
from sweep.spec.credentials import may_be_secret_name, redact
from sweep.spec.domains import Range, canonical, is_number
from sweep.spec.names import short
from sweep.store.state import State, TrialState
from sweep.views.text import one_line

Column = dict[str, Any]

_LONGEST_TEXT = 300
# What the results say of a trial besides its parameters, metrics and attributes.
_FACTS = (
    *("seed", "fold", "confirms", "parent", "revision", "feasible", "pareto"),
    *("added", "imported", "current", "best_epoch"),
)
_LARGEST_EXACT = 2**53  # JavaScript rounds larger integers


def trial_columns(state: State, scored: list[Leader]) -> list[Column]:
    """Every column, in the table's order. `scored` are the configurations that have a score.

    One whose role is "hidden" says nothing new in the table, and is there for the filter.
    """
    spec, trials, results = state.spec, state.trials, results_table(state)
    parameters, metrics = column_names(state)
    objectives = spec.objective_names
    swept_first = dict.fromkeys([*spec.space.swept, *parameters])
    taken = results.column_names
    columns = [
        _column("trial", "fact", [trial.number for trial in trials]),
        _texts("status", "fact", [trial.status for trial in trials], get_args(Status)),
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
    # The rest are as in results.parquet, down to the attributes that a function has set.
    placed = {"trial", "status", "epochs", "score", "dir", *parameters.values()}
    placed.update(metrics[name] for name in objectives)
    required = [metrics[name] for name in spec.ranked_names if name in metrics]
    for name, role in _roles(state, required, taken).items():
        if name in taken and name not in placed:
            columns += _result(name, role, results[name].to_pylist())
    return columns


def _roles(state: State, required: list[str], names: list[str]) -> dict[str, str]:
    """A role for each of the results' columns, in the table's order."""
    last = {"seconds": "metric", "error": "fact"}
    roles = dict.fromkeys(_FACTS, "fact")
    roles |= {name: "metric" for name in (*required, *names) if name not in (*_FACTS, *last)}
    if all(trial.seed == state.spec.seed for trial in state.trials):
        roles["seed"] = "hidden"
    if not any(trial.is_left_out for trial in state.trials):
        roles["current"] = "hidden"
    return roles | last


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


def _texts(name: str, role: str, texts: list[Any], known: tuple[str, ...] = ()) -> Column:
    choices = dict.fromkeys(text for text in (*known, *texts) if text is not None)
    places = {text: place for place, text in enumerate(choices)}
    return _column(name, role, list(map(places.get, texts)), choices=list(choices))


def _result(name: str, role: str, values: list[Any]) -> list[Column]:
    """A column of the results, unless it is empty, or text whose name allows a credential."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds or (str in kinds and may_be_secret_name(name)):
        return []
    if bool in kinds:
        words = [None if truth is None else canonical(truth) for truth in values]
        return [_texts(name, role, words, ("true", "false"))]
    if str in kinds:
        return [_texts(name, role, [v and one_line(redact(v)[:_LONGEST_TEXT]) for v in values])]
    return [_column(name, role, [str(v) if v and math.isinf(v) else _finite(v) for v in values])]


def _finite(value: float | None) -> float | None:
    """None stands for NaN and infinity, which JSON lacks."""
    return value if value is not None and math.isfinite(value) else None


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
    if all(map(_is_plottable, (*listed, *given))):
        values = [params.get(name) for params in configurations]
        is_log = domain.log if isinstance(domain, Range) else _looks_log(sorted(listed))
        more: Column = {"log": is_log and all(value > 0 for value in given)}
    else:
        choices = {canonical(value): value for value in (*listed, *given)}
        places = {key: place for place, key in enumerate(choices)}
        values = [places[canonical(c[name])] if name in c else None for c in configurations]
        spellings = [one_line(redact(key)) for key in choices]
        labels = [one_line(redact(_label(value))) for value in choices.values()]
        is_clear = len(set(labels)) == len(labels) and all(labels)
        more = {"choices": labels if is_clear else spellings, "spellings": spellings}
    role = "parameter" if domain else "derived" if len({*values} - {None}) > 1 else "fixed"
    return _column(column, role, values, **more)


def _is_plottable(value: Any) -> bool:
    """Whether `value` is a finite number that JavaScript holds exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    return is_number(value) and abs(value) <= _LARGEST_EXACT


def _label(value: Any) -> str:
    """A choice in few characters, unless that would round a number in it."""
    decimals = [] if isinstance(value, str) else re.findall(r"\d+\.\d+", canonical(value))
    is_exact = all(float(short(number)) == number for number in map(float, decimals))
    return short(value) if is_exact else canonical(value)


def _looks_log(values: list[float]) -> bool:
    """Whether listed values span a wide ratio with growing gaps, as 16, 64, 256 do."""
    is_wide = len(values) > 2 and 0 < 8 * values[0] <= values[-1]
    return is_wide and values[-1] - values[-2] > 1.5 * (values[1] - values[0])

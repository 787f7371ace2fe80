"""results.parquet and history.parquet. Types come from the space, so they never flip mid-run."""

import time
from collections.abc import Iterable
from functools import reduce
from itertools import chain, repeat
from operator import iadd
from typing import Any

import pandas  # noqa: F401 (pyarrow would import it on first use, in the middle of a run)
import pyarrow as pa
import pyarrow.parquet as pq

from sweep.search.ranking import pareto_front
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.spec.domains import Choice, canonical
from sweep.store.files import replacing
from sweep.store.paths import StudyPaths, trial_folder
from sweep.store.state import State, TrialState

_SECONDS_AN_EVENT, _SECONDS_A_TRIAL = 4e-7, 5e-6  # what writing both files takes
_RESERVED = (
    *("trial", "status", "score", "best_epoch", "epochs", "seconds", "seed", "dir", "error"),
    *("current", "revision", "pareto", "parent", "epoch", "imported"),
)
_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


class TableWriter:
    """Keeps a study's two Parquet files up to date with its `state`."""

    def __init__(self, state: State, paths: StudyPaths) -> None:
        self._state, self._paths = state, paths
        self._events = -1
        self._due_at = self._next_time()

    def refresh(self) -> None:
        """Writes the files about every second, or less often to keep that to 1% of the run."""
        if time.monotonic() >= self._due_at:
            self.write()
            self._due_at = max(self._next_time(), time.monotonic() + 1)

    def _next_time(self) -> float:
        state = self._state
        cost = state.events * _SECONDS_AN_EVENT + len(state.trials) * _SECONDS_A_TRIAL
        return time.monotonic() + 100 * cost

    def write(self) -> None:
        """Replaces both files now, unless nothing has happened since they were written."""
        if self._events == self._state.events:
            return
        with replacing(self._paths.history) as aside:
            # Measurements seldom repeat, and finding that out takes most of the writing.
            pq.write_table(history_table(self._state), aside, use_dictionary=["trial", "epoch"])
        with replacing(self._paths.results) as aside:
            pq.write_table(results_table(self._state), aside)
        self._events = self._state.events


def column_names(state: State) -> tuple[dict[str, str], dict[str, str]]:
    """The name of each parameter's column, and the name of each metric's."""
    objectives = (objective.metric for objective in state.spec.objectives)
    reserved = [*_RESERVED, *["feasible"] * bool(state.spec.require), *["fold"] * _has_folds(state)]
    reserved += [*["added"] * bool(state.added), *["confirms"] * bool(state.confirmations.asked)]
    metrics = distinct_columns(chain(state.metric_names(), objectives), "metric_", reserved)
    declared = chain(state.spec.params, *(run.spec.params for run in state.runs))
    names = chain(declared, state.suggested.outlines, *(trial.params for trial in state.imported))
    return distinct_columns(names, "param_", (*reserved, *metrics, *metrics.values())), metrics


def results_table(state: State) -> pa.Table:
    """The contents of results.parquet: one row for each trial."""
    trials = state.trials
    columns = {
        "trial": pa.array(range(len(trials)), pa.int64()),
        "status": pa.array([trial.status for trial in trials], pa.string()),
        "score": pa.array([state.score(trial) for trial in trials], pa.float64()),
        "best_epoch": pa.array([trial.best_epoch for trial in trials], pa.int64()),
        "epochs": pa.array([trial.epoch for trial in trials], pa.int64()),
        "seconds": pa.array([trial.seconds for trial in trials], pa.float64()),
        "seed": pa.array([trial.seed for trial in trials], pa.int64()),
        "dir": pa.array([None if t.source else trial_folder(t.name) for t in trials], pa.string()),
        "error": pa.array([trial.error for trial in trials], pa.string()),
    }
    parameters, metrics = column_names(state)
    for name, column in parameters.items():
        columns[column] = parameter_column(state, name, trials)
    for name, column in metrics.items():
        columns[column] = pa.array([t.shown.scored_value(name) for t in trials], pa.float64())
    if not all(trial.current for trial in trials):
        columns["current"] = pa.array([trial.current for trial in trials], pa.bool_())
    if _has_folds(state):
        columns["fold"] = pa.array([trial.fold for trial in trials], pa.int64())
    if state.spec.require:
        columns["feasible"] = pa.array([bool(state.is_feasible(t)) for t in trials], pa.bool_())
    if state.run.revision:
        columns["revision"] = pa.array([trial.revision for trial in trials], pa.int64())
    if len(state.spec.objectives) > 1:
        front = {trial.number for repeats in pareto_front(state) for trial in repeats}
        columns["pareto"] = pa.array([trial.number in front for trial in trials], pa.bool_())
    parents = pa.array([trial.parent for trial in trials], pa.int64())
    if scheduler_of(state.spec).keeps_population or parents.null_count < len(trials):
        columns["parent"] = parents
    if state.added:
        columns["added"] = pa.array([bool(trial.request) for trial in trials], pa.bool_())
    if state.confirmations.asked:
        columns["confirms"] = pa.array([trial.confirms for trial in trials], pa.int64())
    if state.imported:
        columns["imported"] = pa.array([bool(trial.source) for trial in trials], pa.bool_())
    attributes = chain.from_iterable(trial.user_attrs or () for trial in trials)
    for name, column in distinct_columns(attributes, "attr_", (*_RESERVED, *columns)).items():
        values = [(trial.user_attrs or {}).get(name) for trial in trials]
        columns[column] = _typed_column(values, values)
    return pa.table(columns)


def history_table(state: State, trials: list[TrialState] | None = None) -> pa.Table:
    """The contents of history.parquet: a row for each epoch of `trials`, or of every trial."""
    trials = state.trials if trials is None else trials

    def joined(parts: Iterable[Iterable[Any]], kind: pa.DataType) -> pa.Array:
        return pa.array(reduce(iadd, parts, []), kind)

    histories = [trial.whole_history for trial in trials]
    columns = {
        "trial": joined(map(repeat, (t.number for t in trials), map(len, histories)), pa.int64()),
        "epoch": joined((history.epochs for history in histories), pa.int64()),
        "seconds": joined((history.seconds for history in histories), pa.float64()),
    }
    if any(trial.whole_history is not trial.history for trial in trials):
        counts = ([epoch <= t.epoch for epoch in t.whole_history.epochs] for t in trials)
        columns["current"] = joined(counts, pa.bool_())
    if state.run.revision:
        revisions = (map(history.revision_of, history.epochs) for history in histories)
        columns["revision"] = joined(revisions, pa.int64())
    for name, column in column_names(state)[1].items():
        parts = (h.metrics.get(name) or repeat(None, len(h)) for h in histories)
        columns[column] = joined(parts, pa.float64())
    return pa.table(columns)


def distinct_columns(names: Iterable[str], prefix: str, taken: Iterable[str]) -> dict[str, str]:
    """A column name for each of `names`. One that is `taken` gets `prefix` in front."""
    columns = {name: _storable(name) for name in names}
    taken = set(taken)
    for name in columns:
        while columns[name] in taken or (columns[name] != name and columns[name] in columns):
            columns[name] = prefix + columns[name]
        taken.add(columns[name])
    return columns


def parameter_column(state: State, name: str, trials: list[TrialState]) -> pa.Array:
    """The parameter `name` of each trial, in a type that holds every value of its domain."""
    possible: list[Any] = []
    for run in state.runs:
        if parameter := run.spec.space.parameters.get(name):
            domain = parameter.domain
            possible += domain.values() if isinstance(domain, Choice) else [domain.low]
    values = [trial.params.get(name, (trial.configuration or {}).get(name)) for trial in trials]
    is_derived = any(name in run.spec.space.derived for run in state.runs)
    if is_derived or name in state.suggested.outlines or state.imported:  # no domain is declared
        possible += values
    return _typed_column(values, possible)


def _typed_column(values: list[Any], possible: list[Any]) -> pa.Array:
    types = frozenset(map(_type_of, possible)) - {type(None)}
    if types in _TYPES:
        return pa.array(values, _TYPES[types])
    texts = [v if v is None or isinstance(v, str) else canonical(v) for v in values]
    return pa.array([text and _storable(text) for text in texts], pa.string())


def _has_folds(state: State) -> bool:
    return any(run.spec.folds for run in state.runs)


def _storable(text: str) -> str:
    """Parquet holds only UTF-8, which text made from a file's name need not be."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _type_of(value: Any) -> type:
    """An integer too large for a numeric column counts as text."""
    return str if type(value) is int and abs(value) > 2**53 else type(value)

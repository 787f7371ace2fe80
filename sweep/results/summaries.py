"""Tables that take several trials together: a set's repeats, and a child's ancestors."""

import pyarrow as pa

from sweep.results.tables import parameter_column, unclashed
from sweep.search.ranking import deviation, mean_value, rank, values_of
from sweep.store.state import State, TrialState


def summary_table(state: State) -> pa.Table:
    """One row for each current set, in the order of `best`. Those without a score come last."""
    every = list(state.configurations.values())
    ranked = rank(state, len(every), every)
    scored = {repeats[0].number for repeats in ranked}
    configurations = ranked + [repeats for repeats in every if repeats[0].number not in scored]
    columns = {}
    for objective in state.spec.objectives:
        metric = objective.metric
        prefix = "" if objective is state.spec.objective else f"{metric}_"
        columns[f"{prefix}mean"] = pa.array(
            [mean_value(m, metric) for m in configurations], pa.float64()
        )
        columns[f"{prefix}std"] = pa.array(
            [deviation(m, metric) for m in configurations], pa.float64()
        )
        counts = [len(values_of(repeats, metric)) for repeats in configurations]
        columns.setdefault("count", pa.array(counts, pa.int64()))
    numbers = [[trial.number for trial in repeats] for repeats in configurations]
    columns["trials"] = pa.array(numbers, pa.list_(pa.int64()))
    return pa.table(
        _parameters(state, [repeats[0] for repeats in configurations], columns) | columns
    )


def lineage_table(state: State, trial: TrialState) -> pa.Table:
    """One row for each stretch of training that led to the trial, oldest first."""
    line, ends = [trial], [max(trial.epoch, trial.parent_epoch)]
    while (parent := line[0].parent) is not None:
        ends.insert(0, line[0].parent_epoch)
        line.insert(0, state.trials[parent])
    columns = {
        "trial": pa.array([ancestor.number for ancestor in line], pa.int64()),
        "first_epoch": pa.array([ancestor.parent_epoch + 1 for ancestor in line], pa.int64()),
        "last_epoch": pa.array(ends, pa.int64()),
    }
    return pa.table(columns | _parameters(state, line, columns))


def _parameters(
    state: State, trials: list[TrialState], beside: dict[str, pa.Array]
) -> dict[str, pa.Array]:
    names = unclashed(state.spec.params, "param_", beside)
    return {column: parameter_column(state, name, trials) for name, column in names.items()}

"""Tables that take several trials together: a configuration's repeats, and a child's ancestors."""

import pyarrow as pa

from sweep.results.leaders import confirmed_means
from sweep.results.tables import distinct_columns, parameter_column
from sweep.search.means import deviation, is_feasible, mean_value, values_of
from sweep.search.ranking import rank
from sweep.store.state import State, TrialState


def summary_table(state: State) -> pa.Table:
    """A row for each configuration in today's space, best first. The unscored come last."""
    every = list(state.configurations.values())
    ranked = rank(state, len(every), every, with_infeasible=True)
    scored = {repeats[0].number for repeats in ranked}
    rows = ranked + [repeats for repeats in every if repeats[0].number not in scored]
    columns = {}
    for objective in state.spec.objectives:
        metric = objective.metric
        prefix = "" if objective is state.spec.objective else f"{metric}_"
        for name, figure in (("mean", mean_value), ("std", deviation)):
            columns[prefix + name] = pa.array([figure(row, metric) for row in rows], pa.float64())
        counts = [len(values_of(row, metric)) for row in rows]
        columns.setdefault("count", pa.array(counts, pa.int64()))
    if means := confirmed_means(state):
        columns["confirmed"] = pa.array([means.get(row[0].number) for row in rows], pa.float64())
    if state.spec.require:
        columns["feasible"] = pa.array([is_feasible(state.spec, row) for row in rows], pa.bool_())
    columns["trials"] = pa.array([[t.number for t in row] for row in rows], pa.list_(pa.int64()))
    return pa.table(_parameters(state, [row[0] for row in rows], columns) | columns)


def lineage_table(state: State, trial: TrialState) -> pa.Table:
    """A row for each of the trial's ancestors, oldest first, and then one for the trial."""
    line = state.lineage_of(trial)
    ends = [*(child.parent_epoch for child in line[1:]), max(trial.epoch, trial.parent_epoch)]
    columns = {
        "trial": pa.array([ancestor.number for ancestor in line], pa.int64()),
        "first_epoch": pa.array([ancestor.parent_epoch + 1 for ancestor in line], pa.int64()),
        "last_epoch": pa.array(ends, pa.int64()),
    }
    return pa.table(columns | _parameters(state, line, columns))


def _parameters(
    state: State, trials: list[TrialState], beside: dict[str, pa.Array]
) -> dict[str, pa.Array]:
    """The parameters of `trials`, under names that differ from the columns `beside` them."""
    names = distinct_columns(state.spec.space.order, "param_", beside)
    return {column: parameter_column(state, name, trials) for name, column in names.items()}

"""The terminal's table of leaders, with as many parameters as fit the width."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from sweep.results.leaders import Leader, confirmed_means
from sweep.spec.names import short
from sweep.views.screen import Screen
from sweep.views.text import number, one_line

_WIDEST_CELL = 24
_GAP = 2


def leader_table(screen: Screen, leaders: Sequence[Leader]) -> list[Text]:
    """The lines of a table with a row for each leader. Columns that do not fit are counted."""
    if not leaders:
        return []
    columns, rows = _columns(leaders), [""] * (len(leaders) + 1)
    for index, column in enumerate(columns):
        cells = [screen.cut(Text(one_line(cell)), _WIDEST_CELL).plain for cell in column]
        width = max(map(cell_len, cells))
        left_out = f"+{len(columns) - index} more"
        reserved = 0 if column is columns[-1] else _GAP + len(left_out)
        if cell_len(rows[0]) + width + reserved > screen.console.width:
            rows[0] += left_out
            break
        padded = (set_cell_size(cell, width + _GAP) for cell in cells)
        rows = [row + cell for row, cell in zip(rows, padded, strict=True)]
    lines = [Text(row.rstrip()) for row in rows]
    lines[0].stylize("dim")
    if len(leaders[0].spec.objectives) == 1:
        lines[1].stylize("bold")
    return lines


def aligned(columns: list[list[str]]) -> list[Text]:
    """The lines of a table that is never cut. Each column is a heading, then its cells."""
    cells = [list(map(one_line, column)) for column in columns]
    padded = ([set_cell_size(c, max(map(cell_len, each)) + _GAP) for c in each] for each in cells)
    lines = [Text("".join(row).rstrip()) for row in zip(*padded, strict=True)]
    lines[0].stylize("dim")
    return lines


def _columns(leaders: Sequence[Leader]) -> list[list[str]]:
    """The table's columns. Each is a heading, then a cell for each leader."""
    spec, trials = leaders[0].spec, [leader.trial for leader in leaders]
    columns = [["trial", *(str(trial.number) for trial in trials)]]
    for metric in spec.ranked_names:
        columns.append([metric, *(number(leader.mean(metric)) for leader in leaders)])
    if any(len(leader.repeats) > 1 for leader in leaders):
        spreads = (leader.spread for leader in leaders)
        columns.insert(2, ["std", *("-" if std is None else f"{std:.2g}" for std in spreads)])
        columns.insert(3, [f"{leaders[0].noun}s", *(str(len(leader.scores)) for leader in leaders)])
    elif any(trial.epoch > 1 for trial in trials):
        columns.append(["epoch", *(f"{trial.best_epoch}/{trial.epoch}" for trial in trials)])
    if means := confirmed_means(leaders[0].state):
        columns.insert(2, ["confirmed", *(number(means.get(each.origin)) for each in leaders)])
    if any(trial.status != "complete" for trial in trials):
        columns.append(["status", *(trial.status for trial in trials)])
    for name in spec.space.swept:
        if any(name in leader.params for leader in leaders):
            values = (short(c.params[name]) if name in c.params else "-" for c in leaders)
            columns.append([name, *values])
    return columns

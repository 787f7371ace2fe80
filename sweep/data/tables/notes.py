"""What looks wrong in a table's numbers, though it may be right, so the user is only told."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from sweep.data.tables.column import Column
from sweep.data.tables.words import quoted, some

FEWEST_VALUES = 5  # with fewer, each may be a level of its own
FEWEST_ROWS = 10


def missing_codes(columns: Iterable[Column]) -> list[str]:
    """A note for each number that seems to stand for no value in some of these `columns`."""
    places = defaultdict(list)
    for column in columns:
        values = column.numbers[~np.isnan(column.numbers)]
        for end in {values.min(), values.max()} if len(values) else ():
            if _is_code(end, values):
                count = np.count_nonzero(values == end)
                places[int(end)].append(f"{quoted(column.name)} ({count:,} of {len(values):,})")
    return [
        f"{code} stands apart from the other numbers in {some(names)}. If it means no value, add "
        f"it to `missing` under `data`, which applies to every column: `missing: [{code}]`."
        for code, names in sorted(places.items())
    ]


def row_counters(columns: Iterable[Column]) -> list[str]:
    """A note for each of these input `columns` that numbers the rows."""
    return [
        f"{column} only counts the rows, so a network could learn the file's order from it. List "
        "it under `ignore`, name it as `order` if it is time, or keep it with `numeric`."
        for column in columns
        if _counts_rows(column.numbers)
    ]


def _is_code(end: float, values: np.ndarray) -> bool:
    """Whether `end`, the least or greatest of `values`, is a code and not a measurement."""
    count = np.count_nonzero(values == end)
    is_nines = re.fullmatch("-9+|99+", f"{end:.0f}")
    if end == 0 or end % 1 or count == len(values) or not (is_nines or count > 1):
        return False
    rest = values[values != end]
    is_far = np.abs(rest - end).min() > np.ptp(rest) * (1 if is_nines or end < 0 else 10)
    is_lone_negative = end < 0 <= rest.min() and count > 1
    return bool(is_lone_negative or is_far) and len(np.unique(rest)) >= FEWEST_VALUES


def _counts_rows(values: np.ndarray) -> bool:
    if len(values) < FEWEST_ROWS or np.ptp(values) < len(values) - 1 or (values % 1).any():
        return False
    # Sorted, since a file may have been shuffled. A step is more than 1 where rows were left out.
    steps = np.diff(np.sort(values))
    return bool(steps.min() == 1 and np.median(steps) == 1)

"""A table's columns, found by name."""

import weakref
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sweep.data.tables.column import Column
from sweep.data.tables.options import Reading, TableError
from sweep.data.tables.words import loose, tidy
from sweep.errors import suggest


@dataclass
class Table:
    """Rows that were read from a file or given in memory.

    Attributes:
        frame: The cells, indexed by line for a CSV and by row otherwise, both counted from 1.
        source: What messages call the table, such as its file's name.
        reading: How the cells are written.
        separator: What splits a CSV's cells, or None for any other table.
        shapes: The shape of one row of each array that was spread over several columns.
    """

    frame: pd.DataFrame
    source: str
    reading: Reading
    separator: str | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [tidy(name) or f"column {i}" for i, name in enumerate(self.frame.columns, 1)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TableError(f"{self.source} has two columns named {repeated[0]!r}. Rename one.")
        table = weakref.proxy(self)  # so that a large one is freed at once, not by the collector
        shared = (self.source, self.reading, self.separator, lambda: table._proven_marks)
        self.columns = {
            name: Column(name, cells, *shared)
            for name, (_, cells) in zip(names, self.frame.items(), strict=True)
        }

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> "Table":
        """The table with only the rows where `rows` is true."""
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def get(self, name: str) -> Column | None:
        """The column with this name, or the only one whose name is spelt much like it."""
        if name in self.columns:
            return self.columns[name]
        alike = [column for column in self.columns.values() if loose(column.name) == loose(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str, *key: str) -> Column:
        """The column that `get` gives, or else an error placed at this `key` of `data`."""
        if column := self.get(name):
            return column
        if name in self.shapes:
            cause = f"{name!r} in {self.source} has shape {self.shapes[name]} for each row"
            raise TableError(f"{cause}, and one value is needed.", *key)
        cure = suggest(name, map(repr, list(self.columns)[:50]))
        raise TableError(f"{self.source} has no column {name!r}. {cure}", *key)

    @cached_property
    def _proven_marks(self) -> set[str]:
        """The decimal marks that some column cannot be read without."""
        texts = (c.decimal_marks for c in self.columns.values() if c.stored_as == "text")
        return {marks[0] for marks in texts if len(marks) == 1}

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
    """`frame` is indexed by line for a CSV, which has a `separator`, and by row otherwise."""

    frame: pd.DataFrame
    source: str
    reading: Reading
    separator: str | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of arrays spread in columns

    def __post_init__(self) -> None:
        names = [tidy(name) or f"column {i}" for i, name in enumerate(self.frame.columns, 1)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TableError(f"{self.source} has two columns named {repeated[0]!r}. Rename one.")
        # A proxy, so that a large table is freed at once and not by the collector.
        self.columns = {
            name: Column(weakref.proxy(self), name, cells)
            for name, (_, cells) in zip(names, self.frame.items(), strict=True)
        }

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> "Table":
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def get(self, name: str) -> Column | None:
        """The column with this name, or the only one whose name is spelt much like it."""
        if name in self.columns:
            return self.columns[name]
        alike = [column for column in self.columns.values() if loose(column.name) == loose(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str, *key: str) -> Column:
        if column := self.get(name):
            return column
        if name in self.shapes:
            cause = f"{name!r} in {self.source} has shape {self.shapes[name]} for each row"
            raise TableError(f"{cause}, and one value is needed.", *key)
        cure = suggest(name, map(repr, list(self.columns)[:50]))
        raise TableError(f"{self.source} has no column {name!r}. {cure}", *key)

    @cached_property
    def proven_marks(self) -> set[str]:
        """The decimal marks that some column cannot be read without."""
        texts = (column.marks for column in self.columns.values() if column.stored == "text")
        return {marks[0] for marks in texts if len(marks) == 1}

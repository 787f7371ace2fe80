"""The strict ways to read one column: as numbers, dates or labels."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep.trainers.tables.options import TableError
from sweep.trainers.tables.words import as_label, quoted

if TYPE_CHECKING:
    from sweep.trainers.tables.table import Table

NO_NUMBER = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?"])
MINUS = "\N{MINUS SIGN}"
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
THOUSANDS = {".": f"[,{GROUPING}]", ",": f"[.{GROUPING}]"}
NUMBER = {
    mark: f"[-+{MINUS}]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, thousands in THOUSANDS.items()
}
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.*)?"
SAMPLE = 20  # cells that are tried first, since most readings that fail do so at once


class Labels(NamedTuple):
    names: list[str]  # in order of appearance; a missing cell is ""
    codes: np.ndarray  # each row's place in `names`


class Column:
    def __init__(self, table: "Table", name: str, cells: pd.Series) -> None:
        self.table, self.name, self.cells = table, name, cells

    def __str__(self) -> str:
        return f"column {self.name!r} of {self.table.source}"

    def fault(self, rows: np.ndarray, problem: str) -> TableError:
        """Names the first of the rows that are true."""
        table, row = self.table, rows.argmax()
        place = f"{table.source}, {'line' if table.separator else 'row'} {self.cells.index[row]}"
        cell = quoted(str(self.cells.iloc[row]).strip())
        return TableError(f"{place}: {cell} in column {self.name!r} {problem}")

    @cached_property
    def stored(self) -> Literal["number", "date", "category", "text", "other"]:
        """The type that the file gives it."""
        kind = pd.api.types.infer_dtype(self.cells)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
            return "number"
        if kind in ("date", "datetime", "datetime64"):
            return "date"
        if kind in ("boolean", "categorical"):
            return "category"
        return "text" if kind in ("string", "bytes", "empty", "mixed-integer") else "other"

    @cached_property
    def text(self) -> pa.Array:
        """Each cell, or null for one that would be missing in a column of numbers."""
        if self._plain is not None:
            return self._written
        text = pc.utf8_trim_whitespace(self._written)
        absent = pc.is_in(pc.ascii_lower(text), NO_NUMBER)
        if missing := self.table.reading.missing:
            absent = pc.or_(absent, pc.is_in(text, pa.array(missing)))
        return pc.if_else(absent, None, text)

    @property
    def present(self) -> np.ndarray:
        return np.asarray(self.text.is_valid())

    @cached_property
    def labels(self) -> Labels:
        codes, distinct = pd.factorize(self._written.fill_null("").to_pandas())
        missing = set(map(as_label, self.table.reading.missing or []))
        labels = ["" if label in missing else label for label in map(as_label, distinct)]
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        return Labels(list(places), np.array([places[label] for label in labels], np.int32)[codes])

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        sample = self.text[:SAMPLE].drop_null().to_pylist()
        return [
            mark
            for mark in self.table.reading.decimal or NUMBER
            if all(re.fullmatch(NUMBER[mark], cell) for cell in sample)
            and (self._is_plain_with(mark) or not self._misfits(NUMBER[mark]).any())
        ]

    @cached_property
    def numbers(self) -> np.ndarray:
        """As float64, with NaN where it is missing. Any other cell is an error."""
        is_stored = self.stored == "number"
        values = self.cells.to_numpy(float, na_value=np.nan) if is_stored else self._parse()
        if missing := self.table.reading.missing:
            markers = pd.to_numeric(missing, errors="coerce")
            values = np.where(np.isin(values, markers), np.nan, values)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise self.fault(huge, "is too large. Correct it, or list it under `missing`.")
        return values

    @property
    def padded(self) -> np.ndarray:
        """Which cells of a column of numbers are written like 007."""
        rows = self.numbers == np.floor(self.numbers)
        rows[rows] = _matches(self.text.filter(rows), "0[0-9]+")
        return rows

    @cached_property
    def dates(self) -> np.ndarray:
        """As days since 1970, with NaN where it is missing."""
        text, written = self.text.to_pandas(), self.table.reading.date_format
        not_iso = self._misfits(ISO_DATE)
        form = written if written and not_iso.any() else "ISO8601"
        cells = text.mask(not_iso) if form == "ISO8601" else text
        dates = pd.to_datetime(cells, format=form, utc=True, errors="coerce")
        if (unread := dates.isna().to_numpy() & self.present).any():
            raise self.fault(
                unread,
                f"is not a date written as {written or '2024-01-31'}. Correct it, give the order "
                'in `date_format`, such as "%d/%m/%Y", or list the column under `ignore` or '
                "`categorical`.",
            )
        days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
        return days.to_numpy(float)

    @cached_property
    def _written(self) -> pa.Array:
        return pa.array(self.cells.astype("str").array)

    @cached_property
    def _plain(self) -> np.ndarray | None:
        """The numbers, if all are written as programs write them. It spares most of the checks."""
        if self.table.reading.missing:
            return None
        try:
            self._written[:SAMPLE].cast(pa.float64())
            values = np.asarray(self._written.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        return values if (~np.isfinite(values)).sum() == self._written.null_count else None

    @cached_property
    def _has_point(self) -> bool:
        return bool(pc.any(pc.match_substring(self.text, ".")).as_py())

    def _is_plain_with(self, mark: str) -> bool:
        return self._plain is not None and (mark == "." or not self._has_point)

    def _misfits(self, pattern: str) -> np.ndarray:
        return self.present & ~_matches(self.text, pattern)

    def _parse(self) -> np.ndarray:
        mark = self._decimal_mark()
        if self._plain is not None and self._is_plain_with(mark):
            return self._plain
        text = self.text
        for old, new in ((THOUSANDS[mark], ""), (",", "."), (MINUS, "-"), (r"^\+", "")):
            if pc.any(pc.match_substring_regex(text, old)).as_py():
                text = pc.replace_substring_regex(text, old, new)
        return np.asarray(text.cast(pa.float64()))

    def _decimal_mark(self) -> str:
        table, marks = self.table, self.marks
        if not marks:
            mark = table.reading.decimal or min(
                NUMBER, key=lambda m: self._misfits(NUMBER[m]).sum()
            )
            raise self.fault(
                self._misfits(NUMBER[mark]),
                f"is not a plain number such as -1234{mark}5. Correct it, list it under `missing`, "
                "or list the column under `categorical` or `ignore`.",
            )
        if len(marks) == 1 or self._is_plain_with(","):
            return marks[0]
        if not (marked := self._misfits("[^.,]*")).any():
            return marks[0]
        if len(table.proven_marks) == 1:
            return min(table.proven_marks)
        if table.separator in (",", None) and not self._misfits("[^,]*").any():
            return "."
        raise self.fault(
            marked,
            "could have three decimals or be in the thousands, and no other cell tells which. "
            'Set `decimal` to "." or ",".',
        )


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))

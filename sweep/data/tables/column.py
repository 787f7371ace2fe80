"""The strict ways to read one column: as numbers, dates or labels."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.tables.options import Reading, TableError
from sweep.data.tables.words import as_label, quoted

TEXT = "string[pyarrow]"  # unlike "str", it keeps missing cells missing in pandas 2 too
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
SIGNS = {"%": 100, "$": 1, "€": 1, "£": 1, "¥": 1}  # that a whole column may carry, with divisors
SAMPLE = 20  # cells that are tried first, since most readings that fail do so at once


class Labels(NamedTuple):
    """A column read as categories."""

    names: list[str]  # in order of appearance; a missing cell is ""
    codes: np.ndarray  # each row's place in `names`


@dataclass(eq=False)
class Column:
    """One column of a table. Each way of reading its cells is worked out when it is first used.

    `source`, `reading` and `separator` are the table's. `proven_marks` returns the decimal marks
    that the table's columns need, to settle a column that could be read with either.
    """

    name: str
    cells: pd.Series
    source: str
    reading: Reading
    separator: str | None
    proven_marks: Callable[[], set[str]]

    def __str__(self) -> str:
        return f"column {self.name!r} of {self.source}"

    def fault(self, rows: np.ndarray, problem: str) -> TableError:
        """An error that shows the first cell where `rows` is true, followed by `problem`."""
        row = rows.argmax()
        place = f"{self.source}, {'line' if self.separator else 'row'} {self.cells.index[row]}"
        cell = quoted(str(self.cells.iloc[row]).strip())
        return TableError(f"{place}: {cell} in column {self.name!r} {problem}")

    @cached_property
    def stored_as(self) -> Literal["number", "date", "category", "text", "other"]:
        """The type that the file gives the column. In a CSV it is always text."""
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
        """Each cell as text, or null for one that would be missing in a column of numbers."""
        if self._plain_numbers is not None:
            return self.raw_text
        text = pc.utf8_trim_whitespace(self.raw_text)
        absent = pc.is_in(pc.ascii_lower(text), NO_NUMBER)
        if missing := self.reading.missing:
            absent = pc.or_(absent, pc.is_in(text, pa.array(missing)))
        return pc.if_else(absent, None, text)

    @property
    def present(self) -> np.ndarray:
        """Which rows have a cell that is not missing."""
        return np.asarray(self.text.is_valid())

    @cached_property
    def labels(self) -> Labels:
        """The cells as categories."""
        codes, distinct = pd.factorize(self.raw_text.fill_null("").to_pandas())
        missing = set(map(as_label, self.reading.missing or []))
        labels = ["" if label in missing else label for label in map(as_label, distinct)]
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        return Labels(list(places), np.array([places[label] for label in labels], np.int32)[codes])

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        sample = self.text[:SAMPLE].drop_null().to_pylist()
        return [
            mark
            for mark in self.reading.decimal or ".,"
            if all(re.fullmatch(NUMBER[mark], cell) for cell in sample)
            and (self._cast(mark) is not None or not self._misfits(NUMBER[mark]).any())
        ]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The cells as float64, with NaN for a missing one. Any other cell is an error."""
        is_stored = self.stored_as == "number"
        values = self.cells.to_numpy(float, na_value=np.nan) if is_stored else self._parse()
        if missing := self.reading.missing:
            markers = pd.to_numeric(missing, errors="coerce")
            values = np.where(np.isin(values, markers), np.nan, values)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise self.fault(huge, "is too large. Correct it, or list it under `missing`.")
        return values

    @property
    def zero_padded(self) -> np.ndarray:
        """Which cells of a column of numbers are written like 007."""
        rows = self.numbers == np.floor(self.numbers)
        rows &= np.asarray(pc.binary_length(self.text).fill_null(0)) > 1
        rows[rows] = _matches(self.text.filter(rows), "0[0-9]+")
        return rows

    @cached_property
    def dates(self) -> np.ndarray:
        """The cells as days since 1970, with NaN for a missing one."""
        text, written = self.text.to_pandas(), self.reading.date_format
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
    def raw_text(self) -> pa.Array:
        """Each cell as it is written, or null for an empty one."""
        return pa.array(self.cells.astype(TEXT).array)

    # Most columns are numbers that Arrow can cast, which spares matching each cell to a pattern.

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        """The numbers, if no cell needs trimming or is a word for a missing one."""
        return None if self.reading.missing else _floats(self.raw_text)

    @cached_property
    def _with_point(self) -> np.ndarray | None:
        return _floats(self.text) if self._plain_numbers is None else self._plain_numbers

    @cached_property
    def _with_comma(self) -> np.ndarray | None:
        if _holds(self.text, "."):
            return None
        if self._with_point is not None:
            return self._with_point
        return _floats(pc.replace_substring(self.text, ",", "."))

    def _cast(self, mark: str) -> np.ndarray | None:
        return self._with_point if mark == "." else self._with_comma

    def _misfits(self, pattern: str) -> np.ndarray:
        return self.present & ~_matches(self.text, pattern)

    def _parse(self) -> np.ndarray:
        for sign, divisor in {} if self.decimal_marks else SIGNS.items():
            if not self._misfits(f"[-+]?[{sign}][^{sign}]+|[^{sign}]+[{sign}]").any():
                plain = pc.replace_substring(self.text, sign, "").fill_null("").to_pylist()
                cells = pd.Series(plain, self.cells.index, TEXT)
                return replace(self, cells=cells).numbers / divisor
        mark = self._decimal_mark()
        if (values := self._cast(mark)) is not None:
            return values
        text = pc.replace_substring_regex(self.text, THOUSANDS[mark], "")
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), MINUS, "-")
        return np.asarray(pc.utf8_ltrim(text, "+").cast(pa.float64()))

    def _decimal_mark(self) -> str:
        if not (marks := self.decimal_marks):
            misfits = {mark: self._misfits(NUMBER[mark]) for mark in self.reading.decimal or ".,"}
            mark = min(misfits, key=lambda mark: misfits[mark].sum())
            raise self.fault(
                misfits[mark],
                f"is not a plain number such as -1234{mark}5. Correct it, list it under `missing`, "
                "or list the column under `categorical` or `ignore`.",
            )
        if len(marks) == 1 or not (_holds(self.text, ".") or _holds(self.text, ",")):
            return marks[0]
        if len(proven := self.proven_marks()) == 1:
            return min(proven)
        if self.separator in (",", None) and not _holds(self.text, ","):
            return "."
        raise self.fault(
            self._misfits("[^.,]*"),
            "could have three decimals or be in the thousands, and no other cell tells which. "
            'Set `decimal` to "." or ",".',
        )


def _floats(text: pa.Array) -> np.ndarray | None:
    """The cells as floats, or None unless each is null or a finite number."""
    try:
        text[:SAMPLE].cast(pa.float64())  # a cast that fails still goes on to the end, slowly
        values = np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return values if (~np.isfinite(values)).sum() == text.null_count else None


def _holds(text: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(text, mark)).as_py())


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))

"""A table's cells, and the strict ways to read a column as numbers, dates or labels."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweep.errors import suggest
from sweep.trainers.tables.options import Reading, TableError

NO_NUMBER = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?"]
MINUS = "\N{MINUS SIGN}"
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
THOUSANDS = {".": f"[,{GROUPING}]", ",": f"[.{GROUPING}]"}
NUMBER = {
    mark: f"[-+{MINUS}]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, thousands in THOUSANDS.items()
}
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.*)?"
WITH_POINT = re.compile(r"-?[0-9]{1,15}\.[0-9]+(?:[eE][-+][0-9]{1,2})?")


def tidy(text: Any) -> str:
    """Text without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", str(text)).strip("\0").split())


def loose(text: str) -> str:
    """What two spellings of one word have in common."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".") or text


def quoted(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _label(text: str) -> str:
    """Programs rewrite 1 as 1.0 and true as TRUE when they save a file; the label is the same."""
    text = tidy(text)
    if WITH_POINT.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text.lower() if text.lower() in ("true", "false") else text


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
        self.frame = self.frame.set_axis(names, axis="columns")
        self._present: dict[str, pd.Series] = {}
        self._parsed: dict[str, np.ndarray] = {}
        self._fitting: dict[str, dict[str, pd.Series]] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> "Table":
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def find(self, name: str, *key: str) -> str:
        """The column's name as the table spells it."""
        if name in self.frame:
            return name
        alike = [column for column in self.frame if loose(column) == loose(name)]
        if len(alike) == 1:
            return alike[0]
        if name in self.shapes:
            cause = f"{name!r} in {self.source} has shape {self.shapes[name]} for each row"
            raise TableError(f"{cause}, and one value is needed.", *key)
        cure = suggest(name, map(repr, self.frame.columns[:50]))
        raise TableError(f"{self.source} has no column {name!r}. {cure}", *key)

    def fault(self, name: str, row: int, problem: str) -> TableError:
        place = f"{self.source}, {'line' if self.separator else 'row'} {row}"
        cell = quoted(self.frame.at[row, name])
        return TableError(f"{place}: {cell} in column {name!r} {problem}")

    def stored(self, name: str) -> str:
        """The type that the file gives a column: number, date, category, text or other."""
        kind = pd.api.types.infer_dtype(self.frame[name])
        if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
            return "number"
        if kind in ("date", "datetime", "datetime64"):
            return "date"
        if kind in ("boolean", "categorical"):
            return "category"
        return "text" if kind in ("string", "bytes", "empty", "mixed-integer") else "other"

    def text(self, name: str) -> pd.Series:
        """Each cell as text, which is empty where the cell is, or is listed under `missing`."""
        text = self.frame[name].astype("str").fillna("").str.strip()
        return text.mask(text.isin(self.reading.missing), "") if self.reading.missing else text

    def present(self, name: str) -> pd.Series:
        """The text of the cells that would not be missing in a column of numbers."""
        if name not in self._present:
            text = self.text(name)
            self._present[name] = text[~text.str.lower().isin(NO_NUMBER)]
        return self._present[name]

    def labels(self, name: str) -> pd.Series:
        codes, distinct = pd.factorize(self.text(name))
        labels = pd.Series(list(map(_label, distinct)), dtype="str")
        labels = labels.mask(labels.isin(list(map(_label, self.reading.missing or []))), "")
        return labels.take(codes).set_axis(self.frame.index)

    def marks(self, name: str) -> list[str]:
        """The decimal marks under which every cell of a text column is a number."""
        return [mark for mark, fits in self._fits(name).items() if fits.all()]

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with NaN where it is missing. Any other cell is an error."""
        if self.stored(name) == "number":
            values = self.frame[name].astype("Float64").to_numpy(float, na_value=np.nan)
        else:
            values = self._parse(name)
        if self.reading.missing:
            markers = pd.to_numeric(self.reading.missing, errors="coerce")
            values = np.where(np.isin(values, markers), np.nan, values)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            row = self.frame.index[huge][0]
            raise self.fault(name, row, "is too large. Correct it, or list it under `missing`.")
        return values

    def dates(self, name: str) -> np.ndarray:
        """A column as days since 1970, with NaN where it is missing."""
        text = self.present(name)
        is_iso, written = text.str.fullmatch(ISO_DATE), self.reading.date_format
        form = "ISO8601" if is_iso.all() or not written else written
        cells = text.where(is_iso) if form == "ISO8601" else text
        dates = pd.to_datetime(cells, format=form, utc=True, errors="coerce")
        if dates.isna().any():
            raise self.fault(
                name,
                dates.isna().idxmax(),
                f"is not a date written as {written or '2024-01-31'}. Correct it, give the order "
                'in `date_format`, such as "%d/%m/%Y", or list the column under `ignore` or '
                "`categorical`.",
            )
        days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
        return days.reindex(self.frame.index).to_numpy(float)

    def _parse(self, name: str) -> np.ndarray:
        if name not in self._parsed:
            thousands = THOUSANDS[self._decimal_mark(name)]
            text = self.present(name).str.replace(thousands, "", regex=True)
            text = text.str.replace(",", ".").str.replace(MINUS, "-").str.removeprefix("+")
            parsed = text.astype("float64[pyarrow]").reindex(self.frame.index)
            self._parsed[name] = parsed.to_numpy(float, na_value=np.nan)
        return self._parsed[name]

    def _fits(self, name: str) -> dict[str, pd.Series]:
        if name not in self._fitting:
            text, marks = self.present(name), self.reading.decimal or NUMBER
            self._fitting[name] = {mark: text.str.fullmatch(NUMBER[mark]) for mark in marks}
        return self._fitting[name]

    @cached_property
    def _proven_marks(self) -> set[str]:
        """The decimal marks that some column cannot be read without."""
        texts = (self.marks(name) for name in self.frame if self.stored(name) == "text")
        return {marks[0] for marks in texts if len(marks) == 1}

    def _decimal_mark(self, name: str) -> str:
        marks, text = self.marks(name), self.present(name)
        if not marks:
            mark, fits = max(self._fits(name).items(), key=lambda item: item[1].sum())
            raise self.fault(
                name,
                fits.idxmin(),
                f"is not a plain number such as -1234{mark}5. Correct it, list it under `missing`, "
                "or list the column under `categorical` or `ignore`.",
            )
        if len(marks) == 1 or not (marked := text.str.contains("[.,]")).any():
            return marks[0]
        if len(self._proven_marks) == 1:
            return min(self._proven_marks)
        if self.separator in (",", None) and not text.str.contains(",").any():
            return "."
        raise self.fault(
            name,
            marked.idxmax(),
            "could have three decimals or be in the thousands, and no other cell tells which. "
            'Set `decimal` to "." or ",".',
        )

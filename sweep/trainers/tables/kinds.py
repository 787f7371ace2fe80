"""Decides what each column holds. Where cells allow two readings, it asks instead of guessing."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from sweep.trainers.tables.options import Options, TableError, Task
from sweep.trainers.tables.table import Table, loose, quoted

Kind = Literal["number", "date", "category"]

MAX_CATEGORIES = 1000
FEW = 20  # distinct values that are plausible as classes
FAULTS_SHOWN = 5
LIKE_NUMBER = re.compile(r"(?:[A-Z]{1,3}[$ ])?\W{0,3}\d[\d\s.,']*(?:[eE][-+]?\d+)?\D{0,8}")
LIKE_DATE = re.compile(
    r"\d{1,4}([-/. ])(?:\d{1,2}|[^\W\d]{3,9})\1\d{2,4}\b.*|\w{3,9} \d{1,2}, \d{4}.*|\d+:\d\d.*"
)
LIKE_INDEX = re.compile(r"(?i:^(?:id|index|row|no|nr|#|column 1|unnamed: 0)\.?$|[ _]id$)|Id$")
LIKE_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)


def labelled_rows(table: Table, target: str) -> np.ndarray:
    """Which rows have a target. The others cannot train or score anything."""
    labels = table.labels(target)
    labelled = (labels != "").to_numpy()
    present = table.frame.index.isin(table.present(target).index)
    if table.marks(target):
        labelled = labelled & present
    elif table.reading.missing is None and (labelled & ~present).any():
        row = labels.index[labelled & ~present][0]
        raise table.fault(
            target,
            row,
            "could be a label or a missing one. List it under `missing` to leave such rows out, "
            "or set `missing: []` to keep it.",
        )
    if not labelled.any():
        raise TableError(f"{table.source} has no rows with a value in {target!r}.", "target")
    if table.separator and labelled[-1]:
        for name, cell in table.frame.iloc[-1].items():
            if LIKE_TOTAL.fullmatch(cell.strip()) and (table.frame[name] == cell).sum() == 1:
                raise table.fault(name, labels.index[-1], "marks a row of totals. Delete the row.")
    return labelled


def task(table: Table, target: str, options: Options) -> Task:
    """Labels are classified and amounts regressed. Whole numbers can be either."""
    if options.task or loose(target) in map(loose, options.categorical):
        return options.task or "classify"
    if table.stored(target) != "number" and _kind_of_cells(table, target) != "number":
        return "classify"
    values = np.unique(table.numbers(target))
    whole = (values == values.round()).all()
    numbered = values[0] in (0, 1) and (np.diff(values) == 1).all()
    if whole and (len(values) <= 2 or (numbered and len(values) <= FEW)):
        return "classify"
    if not whole or (len(values) > FEW and not numbered):
        return "regress"
    raise TableError(
        f"column {target!r} of {table.source} holds {len(values)} whole numbers from "
        f"{values[0]:g} to {values[-1]:g}, which could be classes or amounts. Set `task` to "
        "classify or regress.",
        "target",
    )


def classes(table: Table, target: str, options: Options) -> np.ndarray:
    """A number for each row's class."""
    labels = _checked_labels(table, target)
    codes, distinct = pd.factorize(labels if options.spellings == "keep" else labels.map(loose))
    if len(distinct) == 1:
        raise table.fault(target, labels.index[0], "is the only class: there is nothing to learn.")
    if _nearly_unique(len(distinct), len(table)):
        raise TableError(
            f"column {target!r} of {table.source} has {len(distinct)} classes in {len(table)} "
            "rows, too few of each to learn from. Check `target`, or set `task` to regress.",
            "target",
        )
    return codes


def features(table: Table, target: str, options: Options) -> dict[str, Kind]:
    """The kind of every input column. Several columns' faults are reported together."""
    listed: dict[str, str] = {}
    for key in ("ignore", "numeric", "categorical"):
        for entry in getattr(options, key):
            spread = [name for name in table.frame if name.startswith(f"{entry}[")]
            for name in spread if entry in table.shapes else [table.find(entry, key)]:
                if listed.setdefault(name, key) != key:
                    raise TableError(f"{name!r} is also under `{listed[name]}`. Keep one.", key)
    kinds, faults = {}, []
    for name in table.frame.columns.drop(target):
        try:
            if listed.get(name) != "ignore" and (kind := _kind(table, name, listed.get(name))):
                kinds[name] = kind
        except TableError as fault:
            faults.append(str(fault))
    if faults:
        more = [f"{len(faults) - FAULTS_SHOWN} more columns have faults."]
        raise TableError("\n".join(faults[:FAULTS_SHOWN] + more * (len(faults) > FAULTS_SHOWN)))
    if not kinds:
        raise TableError(f"{table.source} has no column to learn from besides {target!r}.")
    return kinds


def _kind(table: Table, name: str, listed: str | None) -> Kind | None:
    """None for a column that says nothing about its rows."""
    if listed == "categorical":
        _checked_labels(table, name)
        return "category"
    if listed == "numeric":
        table.numbers(name)
        return "number"
    if table.stored(name) == "number":
        return _unless_row_numbers(table, name)
    if table.present(name).empty:
        return None
    kind = _kind_of_cells(table, name)
    if kind == "date":
        table.dates(name)
    elif kind == "category":
        count = _checked_labels(table, name).nunique()
        if count > MAX_CATEGORIES or _nearly_unique(count, len(table)):
            raise TableError(
                f"column {name!r} of {table.source} has {count} different values in {len(table)} "
                "rows, like names or identifiers. List it under `ignore`, or under `categorical` "
                f"to use up to {MAX_CATEGORIES} of the commonest."
            )
    else:
        table.numbers(name)
        text = table.present(name)
        doubt = "could be a number or a code. List the column under `numeric` or `categorical`."
        if not table.separator:
            raise table.fault(name, text.index[0], f"is stored as text, and {doubt}")
        if (padded := text.str.fullmatch("0[0-9]+")).any():
            raise table.fault(name, padded.idxmax(), f"has a leading zero, and {doubt}")
        return _unless_row_numbers(table, name)
    return kind


def _kind_of_cells(table: Table, name: str) -> Kind:
    """What a column is meant to hold, even if some of its cells are spoilt."""
    stored, text = table.stored(name), table.present(name)
    if stored == "other":
        problem = "is not a number, a date or text. List the column under `ignore`."
        raise table.fault(name, text.index[0], problem)
    if stored != "text":
        return "date" if stored == "date" else "category"
    if table.marks(name):
        return "number"
    # Distinct values, so that numbers are still noticed among many cells that say "unknown".
    distinct = list(text.unique()[:MAX_CATEGORIES])
    patterns: dict[Kind, re.Pattern[str]] = {"date": LIKE_DATE, "number": LIKE_NUMBER}
    for kind, pattern in patterns.items():
        if 3 * sum(bool(pattern.fullmatch(cell[:100])) for cell in distinct) >= len(distinct):
            return kind
    return "category"


def _unless_row_numbers(table: Table, name: str) -> Kind | None:
    """In a file sorted by its target, the row number gives the answer away."""
    values = table.numbers(name)
    if np.isnan(values).all():
        return None
    steps = np.diff(values)  # more than 1 where rows were left out
    if not (LIKE_INDEX.search(name) and (steps >= 1).all() and 1 in steps):
        return "number"
    if name == "column 1":  # unnamed, as pandas and R write their index
        return None
    raise TableError(
        f"column {name!r} of {table.source} counts the rows, so a network could learn the file's "
        "order from it. List it under `ignore`, or under `numeric` if it is a measurement."
    )


def _checked_labels(table: Table, name: str) -> pd.Series:
    labels = table.labels(name)
    if table.reading.spellings is None:
        seen: dict[str, str] = {}
        for row, label in labels.drop_duplicates().items():
            if (first := seen.setdefault(loose(label), label)) != label:
                problem = f"may be {quoted(first)} spelt another way."
                raise table.fault(name, row, f"{problem} Set `spellings` to merge or keep.")
    return labels


def _nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > max(FEW, rows // 2)

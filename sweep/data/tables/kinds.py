"""Decides what each column holds. Where cells allow two readings, it asks instead of guessing."""

import re
from typing import Literal

import numpy as np

from sweep.data.tables.column import Column, Labels
from sweep.data.tables.options import Options, TableError
from sweep.data.tables.table import Table
from sweep.data.tables.words import loose, quoted
from sweep.data.targets import FEW_CLASSES, Task, decide_task
from sweep.wording import counted

Kind = Literal["number", "date", "category", "text"]

MAX_CATEGORIES = 1000
FAULTS_SHOWN = 5
LIKE_NUMBER = re.compile(r"(?:[A-Z]{1,3}[$ ])?\W{0,3}\d[\d\s.,']*(?:[eE][-+]?\d+)?\D{0,8}")
LIKE_LABEL = re.compile(r"[^\W\d]|[<>≤≥]|\d\+|\d-\d|^'.*'$")  # 3rd, <5, 3+, 1-4 and '2'
DIGITS = re.compile(r"\d[\d.,]*")
LIKE_DATE = re.compile(
    r"\d{1,4}([-/. ])(?:\d{1,2}|[^\W\d]{3,9})\1\d{2,4}\b.*|\w{3,9} \d{1,2}, \d{4}.*|\d+:\d\d.*"
)
LIKE_INDEX = re.compile(r"(?i:^(?:id|index|row|no|nr|#|column 1|unnamed: 0)\.?$|[ _]id$)|Id$")
LIKE_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)


def labelled_rows(table: Table, target: Column) -> np.ndarray:
    """Which rows have a value in the `target` column. The others cannot train or score anything."""
    names, codes = target.labels
    labelled = np.array([name != "" for name in names], bool)[codes]
    if target.decimal_marks:
        labelled &= target.present
        if table.reading.missing and target.decimal_marks == [","]:  # -200,0 is -200 too
            labelled &= ~np.isnan(target.numbers)
    elif table.reading.missing is None and (doubtful := labelled & ~target.present).any():
        raise target.fault(
            doubtful,
            "could be a label or a missing one. List it under `missing` to leave such rows out, "
            "or set `missing: []` to keep it.",
        )
    if not labelled.any():
        raise TableError(f"{table.source} has no rows with a value in {target.name!r}.", "target")
    if table.separator and labelled[-1]:
        for column in table.columns.values():
            if LIKE_TOTAL.fullmatch(last := str(column.cells.iloc[-1]).strip()):
                alike = (column.cells.str.strip() == last).to_numpy()
                if alike.sum() == 1:
                    raise column.fault(alike, "marks a row of totals. Delete the row.")
    return labelled


def target_task(target: Column, options: Options) -> Task:
    """Whether the `target` column is classified or regressed: as `options` say, or by its cells."""
    if options.task or loose(target.name) in map(loose, options.categorical):
        return options.task or "classify"
    if target.stored_as != "number" and _kind_of_cells(target) != "number":
        return "classify"
    return decide_task(np.unique(target.numbers), str(target), in_table=True)


def target_classes(target: Column) -> np.ndarray:
    """A number for each row's class in the `target` column, which must be fit to learn from."""
    codes = _numbered(target)
    if (count := codes.max() + 1) == 1:
        raise target.fault(codes == 0, "is the only class: there is nothing to learn.")
    if _nearly_unique(count, len(codes)):
        raise TableError(
            f"{target} has {count} classes in {len(codes)} rows, too few of each to learn "
            "from. Check `target`, or set `task` to regress.",
            "target",
        )
    return codes


def groups_of(column: Column) -> np.ndarray:
    """A number for each row's group, in the column that `group` names."""
    names, codes = column.labels
    if "" in names:
        raise column.fault(codes == names.index(""), "is missing, and every row needs a `group`.")
    return _numbered(column)


def order_of(column: Column) -> np.ndarray:
    """Each row's number or date, in the column that `order` names."""
    is_number = column.stored_as == "number" or _kind_of_cells(column) == "number"
    values = column.numbers if is_number else column.dates
    if (missing := np.isnan(values)).any():
        raise column.fault(missing, "is missing, and every row needs an `order`.")
    return values


def weights_of(column: Column) -> np.ndarray:
    """Each row's weight, in the column that `weight` names."""
    if (faulty := ~(column.numbers >= 0)).any():
        raise column.fault(faulty, "is no `weight`, which must be a number of 0 or more.")
    return column.numbers.astype(np.float32)


def input_kinds(table: Table, target: str, options: Options) -> dict[str, Kind]:
    """The kind of each input column, by name. Several columns' faults are reported together."""
    listed: dict[str, str] = {}
    for key in ("ignore", "numeric", "categorical", "text"):
        for entry in getattr(options, key):
            spread = [name for name in table.columns if name.startswith(f"{entry}[")]
            for name in spread if entry in table.shapes else [table.find(entry, key).name]:
                if listed.setdefault(name, key) != key:
                    raise TableError(f"{name!r} is also under `{listed[name]}`. Keep one.", key)
    listed[target] = "ignore"
    for key in ("group", "order", "weight"):
        if (entry := getattr(options, key)) is not None:
            listed.setdefault(table.find(entry, key).name, "ignore")
    kinds, faults = {}, []
    for name, column in table.columns.items():
        try:
            if kind := _kind(column, listed.get(name)):
                kinds[name] = kind
        except TableError as fault:
            faults.append(str(fault))
    if len(faults) > FAULTS_SHOWN:
        faults[FAULTS_SHOWN:] = [
            f"There are faults in {counted(len(faults) - FAULTS_SHOWN, 'more column')}."
        ]
    if faults:
        raise TableError("\n".join(faults))
    if not kinds:
        raise TableError(f"{table.source} has no column to learn from besides {target!r}.")
    return kinds


def _kind(column: Column, listed: str | None) -> Kind | None:
    """A column's kind, or None if it is not used. `listed` is the key that names it, if any.

    The column is read too, so that its faults show now.
    """
    if listed == "ignore":
        return None
    if listed == "text":
        return "text"
    if listed == "categorical":
        _checked_labels(column)
        return "category"
    if listed == "numeric":
        _ = column.numbers
        return "number"
    if column.stored_as == "number":
        return _unless_row_numbers(column)
    if column.text.null_count == len(column.text):
        return None
    kind = _kind_of_cells(column)
    if kind == "date":
        _ = column.dates
    elif kind == "category":
        count = len(set(map(column.reading.spelling, column.labels.names)))
        rows = len(column.cells)
        if count > MAX_CATEGORIES or _nearly_unique(count, rows):
            raise TableError(
                f"{column} has {count} different values in {rows} rows, like names, identifiers "
                "or free text. List it under `ignore`, under `text` to learn from its words, or "
                f"under `categorical` to use up to {MAX_CATEGORIES} of the commonest."
            )
        _checked_labels(column)
    else:
        doubt = "could be a number or a code. List the column under `numeric` or `categorical`."
        if not column.separator:
            raise column.fault(column.present, f"is stored as text, and {doubt}")
        if (padded := column.zero_padded).any():
            raise column.fault(padded, f"has a leading zero, and {doubt}")
        return _unless_row_numbers(column)
    return kind


def _kind_of_cells(column: Column) -> Kind:
    """What a column is meant to hold, even if some of its cells are spoilt."""
    if column.stored_as == "other":
        problem = "is not a number, a date or text. List the column under `ignore`."
        raise column.fault(column.present, problem)
    if column.stored_as != "text":
        return "date" if column.stored_as == "date" else "category"
    if column.decimal_marks:
        return "number"
    # Distinct values, so that numbers are still noticed among many cells that say "unknown".
    distinct = column.text.unique().drop_null()[:MAX_CATEGORIES].to_pylist()
    patterns: dict[Kind, re.Pattern[str]] = {"date": LIKE_DATE, "number": LIKE_NUMBER}
    for kind, pattern in patterns.items():
        if 3 * sum(bool(pattern.fullmatch(cell[:100])) for cell in distinct) >= len(distinct):
            return "category" if kind == "number" and _are_labels(column, distinct) else kind
    return "category"


def _are_labels(column: Column, distinct: list[str]) -> bool:
    """Whether cells that hold digits are labels, like 1st and 2nd, and not amounts with units."""
    labels = [cell for cell in distinct if LIKE_LABEL.search(cell)]
    numbers = {digits for cell in distinct for digits in DIGITS.findall(cell)}
    if not labels or len(numbers) > FEW_CLASSES or len(distinct) > len(column.cells) / 2:
        return False
    if len(labels) == len(distinct):
        return True
    # Among plain numbers, a word may stand for no value, and a lone cell may be a slip.
    counts = column.text.to_pandas().value_counts()
    return all(DIGITS.search(label) and counts[label] > 1 for label in labels)


def _unless_row_numbers(column: Column) -> Kind | None:
    """The kind of a column of numbers. Row numbers are no input: they give a sorted target away."""
    if np.isnan(column.numbers).all():
        return None
    # A step is more than 1 where rows were left out.
    if not LIKE_INDEX.search(column.name) or np.diff(column.numbers).min(initial=np.inf) != 1:
        return "number"
    if column.name == "column 1":  # unnamed, as pandas and R write their index
        return None
    raise TableError(
        f"{column} counts the rows, so a network could learn the file's order from it. List it "
        "under `ignore`, or under `numeric` if it is a measurement."
    )


def _checked_labels(column: Column) -> Labels:
    if column.reading.spellings is None:
        seen: dict[str, str] = {}
        for code, label in enumerate(column.labels.names):
            if (first := seen.setdefault(loose(label), label)) != label:
                raise column.fault(
                    column.labels.codes == code,
                    f"may be {quoted(first)} spelt another way. Set `spellings` to merge or keep.",
                )
    return column.labels


def _numbered(column: Column) -> np.ndarray:
    names, codes = _checked_labels(column)
    return np.unique(list(map(column.reading.spelling, names)), return_inverse=True)[1][codes]


def _nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > max(FEW_CLASSES, rows // 2)

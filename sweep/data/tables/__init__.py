"""Users' own tables as training data: read, split, and prepared from the training rows alone.

files.py reads a file into a `Table`, a `Column` reads its cells, kinds.py says what each column
holds, and preparation.py turns rows into a network's input, now and after export, with
text.py for free text. notes.py points out numbers that look wrong.
"""

from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.data.arrays import each
from sweep.data.folds import being_loaded
from sweep.data.splitting import split_rows
from sweep.data.tables import files, kinds
from sweep.data.tables.notes import missing_codes, row_counters
from sweep.data.tables.options import Options, TableError
from sweep.data.tables.preparation import Labelled, Preparation
from sweep.data.tables.table import Table
from sweep.spec.options import parse_arguments, parse_options
from sweep.wording import counted

MAX_VALUES = 2**30  # 4 GiB of float32, which every worker holds


def load(options: Mapping[str, Any], base: Path, seed: int) -> dict[str, Any]:
    """Loads the table that `data: {path: FILE, target: COLUMN}` names, as a `load()` would.

    `options` are those keys, `base` is the sweep file's folder, and `seed` decides the split.
    """
    checked = parse_options(Options, dict(options), ("data",))
    if checked.path is None:
        raise TableError("a table needs `path`, the CSV, Parquet or .npz file to read.")
    path = base / Path(checked.path).expanduser()
    data = _prepare(files.read(path, checked, [checked.target], checked.ignore), checked, seed)
    pa.default_memory_pool().release_unused()  # or the file's cells stay with this process for good
    return data


def from_frame(frame: pd.DataFrame, seed: int = 0, **options: Any) -> dict[str, Any]:
    """Splits and prepares a DataFrame as a table file would be, for a `load()` to return.

        def load():
            houses = pd.read_json("houses.json")
            return sweep.trainers.tables.from_frame(houses, target="price", ignore=["address"])

    Args:
        frame: One row for each example. Every column but the target is an input.
        seed: Decides which rows go to the train, validation and test parts.
        **options: The keys of a table in a sweep file. `target`, the column to predict, is needed.
            Others include `task`, `validation`, `test`, `group`, `order`, `ignore` and `text`.
    """
    checked = parse_arguments(Options, options)
    return _prepare(files.in_memory(frame, checked), checked, seed)


def _prepare(table: Table, options: Options, seed: int) -> dict[str, Any]:
    if options.columns and not table.separator:
        raise TableError(f"{table.source} names its own columns. Remove this key.", "columns")
    table = table.take(kinds.labelled_rows(table, table.find(options.target, "target")))
    target = table.find(options.target)
    task = kinds.target_task(target, options)
    inputs = kinds.input_kinds(table, target.name, options)
    strata = kinds.target_classes(target) if task == "classify" else np.zeros(len(table), int)
    parts = _split(table, strata, options, seed)
    preparation = Preparation.fit(table, parts["train"], inputs, options, task)
    _check_size(table, preparation)
    notes = _notes(table, preparation, options)
    left_out = len(table) - sum(map(len, parts.values()))
    if left_out and not being_loaded.get():  # a fold in order leaves out its future too
        notes.append(
            f"`group` and `order` together leave out {counted(left_out, 'row')}, whose groups go "
            "on into the time of a later part."
        )
    if (unseen := ~np.isin(strata, strata[parts["train"]])).any():
        preparation.target.fit(table, np.arange(len(table)))  # so that each class has an output
        notes.append(str(target.fault(unseen, "is a class that the split leaves out of training.")))
    sides = [preparation.inputs(table), preparation.target.encode(table)]
    if options.weight is not None:
        sides.append(kinds.weights_of(table.find(options.weight)))
    del table, target  # so that the cells are freed before the parts are copied
    info = {
        "preparation": preparation.model_dump(mode="json"),
        "numeric": preparation.numeric,
        "categories": preparation.categories,
    }
    if preparation.texts:
        info["vocabularies"] = {text.key: text.vocabulary for text in preparation.texts}
    if isinstance(preparation.target, Labelled):
        info["classes"] = preparation.target.categories
    else:
        sides[1] = sides[1].astype(np.float32)[:, None]
    examples = {
        name: tuple(each(itemgetter(rows), side) for side in sides)
        for name, rows in parts.items()
        if len(rows)
    }
    return {**examples, "task": task, "info": info, "notes": notes}


def _split(table: Table, strata: np.ndarray, options: Options, seed: int) -> dict[str, np.ndarray]:
    groups = None if options.group is None else kinds.groups_of(table.find(options.group))
    order = None if options.order is None else kinds.order_of(table.find(options.order))
    parts = split_rows(strata, options.validation, options.test, seed, groups, order)
    if len(parts["validation"]):
        return parts
    if order is not None:
        problem = "every row has" if groups is None else "every `group` starts at"
        raise TableError(f"{problem} the same `order`, so none can be held out as later.", "order")
    if groups is not None:
        raise TableError("every row is in the same group, so none can be held out.", "group")
    raise TableError(
        f"{table.source} has {counted(len(table), 'row')} with a target, which leaves none for "
        "validation. Add rows, or raise `validation`.",
        "validation",
    )


def _check_size(table: Table, preparation: Preparation) -> None:
    width = preparation.width + sum(text.length for text in preparation.texts)
    if len(table) * width > MAX_VALUES:
        raise TableError(
            f"{table.source} would take {len(table):,} rows of {width:,} inputs, and "
            f"the limit is {MAX_VALUES:,} values. List columns with many categories under "
            "`ignore`, or stream the data from a load() function."
        )


def _notes(table: Table, preparation: Preparation, options: Options) -> list[str]:
    numbers = [
        table.find(number.name)
        for number in preparation.numbers
        if number.kind == "number" and number.name.partition("[")[0] not in table.shapes
    ]
    amounts = [] if isinstance(preparation.target, Labelled) else [table.find(options.target)]
    vouched_for = list(map(table.get, options.numeric))
    unlisted = [column for column in numbers if column not in vouched_for]
    return missing_codes(numbers + amounts) + row_counters(unlisted)

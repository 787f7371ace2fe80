"""Users' own tables as training data: read, split, and prepared from the training rows alone.

files.py reads a file into a `Table`, a `Column` reads its cells, kinds.py says what each column
holds, and preparation.py turns rows into a network's input, now and after export.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.data.splits import split_rows
from sweep.data.tables import files, kinds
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
            Others are `task`, `validation`, `test`, `ignore`, `numeric` and `categorical`.
    """
    checked = parse_arguments(Options, options)
    return _prepare(files.in_memory(frame, checked), checked, seed)


def _prepare(table: Table, options: Options, seed: int) -> dict[str, Any]:
    table = table.take(kinds.labelled_rows(table, table.find(options.target, "target")))
    target = table.find(options.target)
    task = kinds.target_task(target, options)
    inputs = kinds.input_kinds(table, target.name, options)
    strata = kinds.target_classes(target) if task == "classify" else np.zeros(len(table), int)
    parts = split_rows(strata, options.validation, options.test, seed)
    if not len(parts["validation"]):
        raise TableError(
            f"{table.source} has {counted(len(table), 'row')} with a target, which leaves none for "
            "validation. Add rows, or raise `validation`.",
            "validation",
        )
    preparation = Preparation.fit(table, parts["train"], inputs, target.name, task)
    if len(table) * preparation.width > MAX_VALUES:
        raise TableError(
            f"{table.source} would take {len(table):,} rows of {preparation.width:,} inputs, and "
            f"the limit is {MAX_VALUES:,} values. List columns with many categories under "
            "`ignore`, or stream the data from a load() function."
        )
    x, y = preparation.inputs(table), preparation.target.encode(table)
    del table, target  # so that the cells are freed before the parts are copied
    info = {
        "preparation": preparation.model_dump(mode="json"),
        "numeric": preparation.numeric,
        "categories": preparation.categories,
    }
    if isinstance(preparation.target, Labelled):
        info["classes"] = preparation.target.categories
    else:
        y = y.astype(np.float32)[:, None]
    examples = {name: (x[rows], y[rows]) for name, rows in parts.items() if len(rows)}
    return {**examples, "task": task, "info": info}

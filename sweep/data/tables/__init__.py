"""Users' own tables as training data: read, split, and prepare from the training rows alone.

files.py reads a file into a `Table`, a `Column` reads its cells, kinds.py says what each holds, and
preparation.py turns rows into a network's input, now and after export.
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

MAX_VALUES = 2**30  # 4 GiB of float32, which every worker holds


def load(options: Mapping[str, Any], base: Path, seed: int) -> dict[str, Any]:
    """The data that `data: {path: FILE, target: COLUMN}` names, with `path` relative to `base`."""
    checked = Options.parse(options)
    if checked.path is None:
        raise TableError("a table needs `path`, the CSV, Parquet or .npz file to read.")
    path = base / Path(checked.path).expanduser()
    data = _prepare(files.read(path, checked, [checked.target], checked.ignore), checked, seed)
    pa.default_memory_pool().release_unused()  # or the file's cells stay with this process for good
    return data


def from_frame(frame: pd.DataFrame, seed: int = 0, **options: Any) -> dict[str, Any]:
    """The same for a DataFrame, ready to be returned from a `load()`."""
    checked = Options.parse(options)
    return _prepare(files.in_memory(frame, checked), checked, seed)


def _prepare(table: Table, options: Options, seed: int) -> dict[str, Any]:
    table = table.take(kinds.labelled_rows(table.find(options.target, "target")))
    target = table.find(options.target)
    task = kinds.task(target, options)
    features = kinds.features(table, target.name, options)
    strata = kinds.classes(target, options) if task == "classify" else np.zeros(len(table), int)
    parts = split_rows(strata, options.validation, options.test, seed)
    if not len(parts["validation"]):
        raise TableError(
            f"{table.source} has {len(table)} rows with a target, which leaves none for "
            "validation. Add rows, or raise `validation`.",
            "validation",
        )
    preparation = Preparation.fit(table, parts["train"], features, target.name, task, options)
    width = preparation.numeric + sum(preparation.categories)
    if len(table) * width > MAX_VALUES:
        raise TableError(
            f"{table.source} would take {len(table):,} rows of {width:,} inputs, and the limit is "
            f"{MAX_VALUES:,} values. List columns with many categories under `ignore`, or stream "
            "the data from a load() function."
        )
    x, y = preparation.inputs(table), preparation.targets(table)
    return {
        **{name: (x[rows], y[rows]) for name, rows in parts.items() if len(rows)},
        "task": task,
        "info": {
            "preparation": preparation.model_dump(mode="json"),
            "numeric": preparation.numeric,
            "categories": preparation.categories,
            **(
                {"classes": preparation.target.categories}
                if isinstance(preparation.target, Labelled)
                else {}
            ),
        },
    }

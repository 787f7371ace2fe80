"""Reads CSV, Parquet and .npz files into a `Table`."""

import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from sweep.data.tables import delimited
from sweep.data.tables.options import Reading, TableError
from sweep.data.tables.table import Table


def read(
    path: Path,
    reading: Reading,
    wanted: Collection[str],
    ignore: Collection[str] = (),
    optional: str = "",
) -> Table:
    """The table in the file at `path`, whose cells are written as `reading` says.

    `wanted` names columns that the file must have, which is how a CSV's header is known. The arrays
    of an .npz file that `ignore` names are not read. A CSV with no header may lack the column
    `optional`.
    """
    suffix = path.suffix.lower()
    try:
        if suffix in (".csv", ".tsv", ".tab", ".txt", ".data"):
            return delimited.read(path, reading, wanted, optional)
        if suffix in (".parquet", ".pq"):
            return in_memory(_parquet(path), reading, path.name)
        if suffix == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = {name: None if name in ignore else archive[name] for name in archive}
            return in_memory(arrays, reading, path.name)
    except FileNotFoundError:
        raise TableError(f"there is no file {path}.", "path") from None
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise TableError(f"cannot read {path} as a {suffix} file: {error}", "path") from None
    if path.is_dir():
        cause = f"{path.name} is a folder. Name a table's file, or for images remove `target`."
        raise TableError(cause, "path")
    raise TableError(
        f"{path.name} is not a .csv, .tsv, .parquet or .npz file. Save it as one of those.", "path"
    )


def in_memory(rows: Any, reading: Reading, source: str = "the table") -> Table:
    """The table of `rows`: a DataFrame, a list of mappings, or a mapping of columns or arrays.

    `reading` says how its cells are written, and `source` is what messages call it.
    """
    shapes: dict[str, tuple[int, ...]] = {}
    if isinstance(rows, Mapping):
        rows, shapes = _spread(rows, source)
    frame = pd.DataFrame(rows)
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame)
    frame.index += 1
    return Table(frame, source, reading, shapes=shapes)


def _spread(
    arrays: Mapping[str, Any], source: str
) -> tuple[pd.DataFrame, dict[str, tuple[int, ...]]]:
    """Gives each position of an array `x` a column of its own: `x[0]`, `x[1]` and so on."""
    columns: dict[str, Any] = {}
    shapes = {}
    for name, values in arrays.items():
        if np.ndim(values) < 2:
            columns[name] = values
        elif (flat := np.reshape(values, (len(values), -1))).shape[1] == 1:
            columns[name] = flat[:, 0]
        else:
            shapes[name] = np.shape(values)[1:]
            columns.update({f"{name}[{i}]": column for i, column in enumerate(flat.T)})
    lengths = {name: len(values) for name, values in arrays.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise TableError(
            f"the arrays in {source} need one entry for each row, but {sizes}. List those that "
            "are not columns under `ignore`, or give your own split from a load() function."
        )
    return pd.DataFrame(columns, index=range(max(lengths.values(), default=1))), shapes


def _parquet(path: Path) -> pd.DataFrame:
    table = pq.read_table(path)
    frame = table.to_pandas(split_blocks=True)  # which spares a copy
    # Categories that are numbers come back as plain numbers, though the file records their type.
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")
    return frame

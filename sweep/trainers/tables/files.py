"""Reads CSV, Parquet and .npz files into a `Table`. A CSV's cells all stay text here."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from sweep.errors import suggest
from sweep.trainers.tables.options import Reading, TableError
from sweep.trainers.tables.table import Table, loose, quoted, tidy

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
CHUNK = 20_000  # rows held as Python strings at once, which take ten times the room of Arrow's


def read(
    path: Path, reading: Reading, wanted: Collection[str], ignore: Collection[str] = ()
) -> Table:
    """`wanted` names columns that the file must have, which is how a CSV's header is known."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".csv", ".tsv", ".tab", ".txt", ".data"):
            return _csv(path, reading, wanted)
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
    raise TableError(
        f"{path.name} is not a .csv, .tsv, .parquet or .npz file. Save it as one of those.", "path"
    )


def in_memory(rows: Any, reading: Reading, source: str = "the table") -> Table:
    """A DataFrame, a list of mappings, or a mapping of arrays with one entry for each row."""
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
            continue
        flat = np.reshape(values, (len(values), -1))
        if flat.shape[1] == 1:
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
    frame = table.to_pandas()
    # Categories that are numbers come back as plain numbers, though the file records their type.
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")
    return frame


def _csv(path: Path, reading: Reading, wanted: Collection[str]) -> Table:
    try:
        text = path.read_text(reading.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"{path.name} is not {reading.encoding} text ({error}). Save it as UTF-8, or set "
            "`encoding`, such as cp1252 for Excel's plain CSV or utf-16 for its Unicode text.",
            "encoding",
        ) from None
    separator, above = _find_header(text, path.name, reading, wanted)
    rows = _rows(text, separator, above, path.name)
    _, header = next(rows)
    width = len(header)
    chunks = [pd.DataFrame(columns=range(width), dtype="str")]
    while chunk := dict(islice(rows, CHUNK)):
        for line, cells in chunk.items():
            if len(cells) != width:
                chunk[line] = _fit_row(cells, header, f"{path.name}, line {line}", separator)
        chunks.append(pd.DataFrame(list(chunk.values()), index=list(chunk), dtype="str"))
    frame = pd.concat(chunks).set_axis(header, axis="columns")
    return Table(frame, path.name, reading, separator=separator)


def _rows(text: str, separator: str, above: int, source: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line that it starts on."""
    lines = islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"{source}, line {line}: {error}. A cell that opens with a quote must end with one, "
            "and a quote inside it is written twice."
        ) from None


def _fit_row(cells: list[str], header: list[str], place: str, separator: str) -> list[str]:
    """Allows a separator at the end of the header alone, or of the rows alone."""
    if any(map(str.strip, cells[len(header) :] + header[len(cells) :])):
        raise TableError(
            f"{place} has {len(cells)} cells and the header has {len(header)}: "
            f"{quoted(separator.join(cells))}. Delete the line if it is not a row; otherwise give "
            f"it one cell for each column, with quotes around any that holds {separator!r}."
        )
    return (cells + [""] * len(header))[: len(header)]


def _find_header(
    text: str, source: str, reading: Reading, wanted: Collection[str]
) -> tuple[str, int]:
    """The separator, and the number of lines above the header: the line that names `wanted`."""
    if not text.strip():
        raise TableError(f"{source} is empty.", "path")
    keys = set(map(loose, wanted))
    splits = [
        (separator, above, [tidy(cell) for cell in cells if cell.strip()])
        for above, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN))
        for separator in reading.separator or SEPARATORS
        for cells in csv.reader(
            [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
        )
    ]
    naming = [split for split in splits if keys.intersection(map(loose, split[2]))]
    if not naming:
        name, names = next(iter(wanted)), max((split[2] for split in splits), key=len)
        raise TableError(
            f"{source} has no column {name!r}. Its first {HEADER_WITHIN} lines must include a "
            "header that names the columns, split by a comma, semicolon, tab, | or `separator`. "
            + suggest(name, map(quoted, names[:50])),
            "target",
        )
    # A title may repeat a column's name, but is narrower. The header may leave one column unnamed.
    widest = max(len(cells) for _, _, cells in naming)
    enough = max(widest - 1, min(widest, 2))
    return next((separator, above) for separator, above, cells in naming if len(cells) >= enough)

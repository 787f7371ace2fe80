"""Reads a CSV into a `Table` whose cells are all text."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from sweep.data.tables.options import Reading, TableError
from sweep.data.tables.table import Table
from sweep.data.tables.words import loose, quoted, tidy
from sweep.errors import suggest

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
CHUNK_CELLS = 500_000  # held as Python strings at once, which take ten times the room of Arrow's


def read(path: Path, reading: Reading, wanted: Collection[str]) -> Table:
    """The header is the line that names `wanted`."""
    try:
        content = path.read_text(reading.encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"{path.name} is not {reading.encoding} text ({error}). Save it as UTF-8, or set "
            "`encoding`, such as cp1252 for Excel's plain CSV or utf-16 for its Unicode text.",
            "encoding",
        ) from None
    separator, above = _find_header(content, path.name, reading, wanted)
    rows = _rows(content, separator, above, path.name)
    _, header = next(rows)
    above += 1 + "".join(header).count("\n")
    frame = _read_regular(content, separator, above, len(header))
    if frame is None:
        chunks = [pd.DataFrame(columns=range(len(header)), dtype="str")]
        while chunk := dict(islice(rows, CHUNK_CELLS // len(header) + 1)):
            for line, cells in chunk.items():
                if len(cells) != len(header):
                    chunk[line] = _fit_row(cells, header, f"{path.name}, line {line}", separator)
            chunks.append(pd.DataFrame(list(chunk.values()), index=list(chunk), dtype="str"))
        frame = pd.concat(chunks)
    return Table(frame.set_axis(header, axis="columns"), path.name, reading, separator)


def _read_regular(content: bytes, separator: str, above: int, width: int) -> pd.DataFrame | None:
    """The rows after the first `above` lines, or None unless each line is one whole row.

    Arrow is several times quicker than `csv`, but it counts no lines and forgives stray quotes.
    """
    if separator not in SEPARATORS:
        return None
    start = sum(map(len, islice(io.BytesIO(content), above)))
    if content.find(b'"', start) >= 0:
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^ "\n{separator}][^\n{separator}]*)?)'
        body = pa.scalar(memoryview(content)[start:], pa.large_binary())
        if not pc.match_substring_regex(body, rf"^{cell}(?:[\n{separator}]{cell})*$").as_py():
            return None
    types = {str(place): pa.large_string() for place in range(width)}
    try:
        frame = read_csv(
            pa.py_buffer(content),
            ReadOptions(use_threads=False, block_size=2**24, skip_rows=above, column_names=types),
            ParseOptions(delimiter=separator, ignore_empty_lines=False),
            ConvertOptions(
                check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True
            ),
        ).to_pandas(use_threads=False)
    except pa.ArrowInvalid:
        return None
    frame.index += above + 1
    blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        blank[blank] = cells[blank].fillna("").str.strip() == ""
        if not blank.any():
            return frame
    return frame[~blank]


def _lines(content: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(content))


def _rows(
    content: bytes, separator: str, above: int, source: str
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line that it starts on."""
    lines = islice(_lines(content), above, None)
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
    content: bytes, source: str, reading: Reading, wanted: Collection[str]
) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    if not any(map(str.strip, _lines(content))):
        raise TableError(f"{source} is empty.", "path")
    keys = set(map(loose, wanted))
    splits = [
        (separator, above, [tidy(cell) for cell in cells if cell.strip()])
        for above, line in enumerate(islice(_lines(content), HEADER_WITHIN))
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

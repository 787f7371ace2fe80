"""Reads a CSV into a `Table` whose cells are all text.

Arrow splits the rows into cells. The rest is what Arrow leaves out: it finds no header, counts no
lines, and forgives stray quotes.
"""

import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from sweep.data.tables.options import Reading, TableError
from sweep.data.tables.table import Table
from sweep.data.tables.words import loose, quoted, tidy
from sweep.errors import suggest
from sweep.wording import counted

SEPARATORS = ",;\t|"
STAND_IN = "\x1f"  # for a separator beyond ASCII, which Arrow does not take
HEADER_WITHIN = 100  # lines
BLOCK_BYTES = 2**24  # Arrow reads this much at a time, and a longer row may not fit
QUOTED = '"[^"]*(?:""[^"]*)*"'
BLANK = re.compile(r'\s*(?:"\s*"\s*)?')


def read(path: Path, reading: Reading, wanted: Collection[str], optional: str = "") -> Table:
    """The table in a CSV file, whose header is the line that names one of the `wanted` columns.

    A file with no header has those of `reading.columns`, among which it may lack `optional`.
    """
    try:
        content = path.read_text(reading.encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"{path.name} is not {reading.encoding} text ({error}). Save it as UTF-8, or set "
            "`encoding`, such as cp1252 for Excel's plain CSV or utf-16 for its Unicode text.",
            "encoding",
        ) from None
    if not content or content.isspace():
        raise TableError(f"{path.name} is empty.", "path")
    if named := _match_columns(content, path.name, reading, optional):
        (separator, names), above = named, -1
        content = separator.join("_" * len(names)).encode() + b"\n" + content
    else:
        separator, above = _find_header(content, path.name, reading, wanted)
        content = content[sum(map(len, islice(io.BytesIO(content), above))) :]
    if separator.isascii():
        frame = _read_rows(content, separator, above, path.name)
    else:
        content = content.replace(separator.encode(), STAND_IN.encode())
        frame = _read_rows(content, STAND_IN, above, path.name)
        frame = frame.replace(STAND_IN, separator, regex=True)
    frame.columns = names if named else frame.iloc[0].fillna("")
    return Table(_without_blank_rows(frame.iloc[1:]), path.name, reading, separator)


def _read_rows(content: bytes, separator: str, above: int, source: str) -> pd.DataFrame:
    """The header and every row, by the line that each starts on. `above` lines came before them."""
    content, first_row = _check_quotes(content, separator, above, source)
    header = _names(first_row, separator)
    table, uneven = _split_cells(content, separator, len(header), source)
    fitted = [_fit(row, header, separator) for row in uneven]
    if uneven:  # These are read again at the header's width, and put back in their places.
        again, _ = _split_cells("\n".join([*fitted, ""]).encode(), separator, len(header), source)
        places = [row.number - 1 for row in uneven]
        others = np.delete(np.arange(len(table) + len(again)), places)
        table = pa.concat_tables([table, again]).take(np.argsort([*others, *places]))
    heights = np.ones(len(table), int)  # in lines, since a quoted cell may hold line breaks
    if b'"' in content and content.count(b"\n", 0, -1) >= len(table):
        heights += sum(np.asarray(pc.count_substring(cells, "\n").fill_null(0)) for cells in table)
    lines = above + 1 + heights.cumsum() - heights
    for ragged in (row for row, text in zip(uneven, fitted, strict=True) if not text):
        if not all(map(BLANK.fullmatch, ragged.text.split(separator))):
            names = "`columns`" if above < 0 else "the header"
            raise TableError(
                f"{source}, line {lines[ragged.number - 1]} has "
                f"{counted(ragged.actual_columns, 'cell')} and {names} has {len(header)}: "
                f"{quoted(ragged.text)}. Delete the line if it is "
                "not a row; otherwise give it one cell for each column, with quotes around any "
                "that holds the separator."
            )
    return table.to_pandas(use_threads=False).set_axis(lines)


def _check_quotes(content: bytes, separator: str, above: int, source: str) -> tuple[bytes, str]:
    """Refuses a stray quote. Returns the content as Arrow must see it, and the first row's text."""
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:{QUOTED}|[^"\n{mark}][^\n{mark}]*)?'
    row = rf"{cell}(?:{mark}{cell})*(?:\n|$)"
    if separator == " " or b'"' in content:
        if separator == " " or b' "' in content:  # to Arrow, a quote after a space opens no cell
            content = _substitute(content, rf"(^|[\n{mark}]) *({QUOTED})?", r"\1\2")
        if rest := _substitute(content, rf"^(?:{row})*", ""):
            line = above + 1 + content.count(b"\n") - rest.count(b"\n")
            raise TableError(
                f"{source}, line {line} has a stray quote. A cell that opens with a quote must end "
                "with one, and a quote inside it is written twice."
            )
    return content, next(re.finditer(row.encode(), content))[0].decode()


def _split_cells(
    content: bytes, separator: str, width: int, source: str
) -> tuple[pa.Table, list[InvalidRow]]:
    """The rows that have `width` cells, and the rows that do not."""
    uneven: list[InvalidRow] = []

    def set_aside(row: InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    types = {str(place): pa.large_string() for place in range(width)}
    blocks = ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=types)
    syntax = ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
    syntax.invalid_row_handler = set_aside
    as_text = ConvertOptions(
        check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True
    )
    try:
        return read_csv(pa.py_buffer(content), blocks, syntax, as_text), uneven
    except pa.ArrowInvalid as error:
        if "straddling" not in str(error):
            raise
        raise TableError(
            f"{source} has a row of over {BLOCK_BYTES >> 20} MB, which is the limit for a CSV. "
            "Shorten or remove its longest cell.",
            "path",
        ) from None


def _fit(row: InvalidRow, header: list[str], separator: str) -> str:
    """A row's text with as many cells as the header, or "" if that would add or lose a value.

    So a separator may come at the end of the header alone, or of the rows alone.
    """
    extra = row.actual_columns - len(header)
    text, *beyond = row.text.rsplit(separator, max(extra, 0))
    fits = all(map(BLANK.fullmatch, beyond + header[row.actual_columns :]))
    return text + separator * -extra if fits else ""


def _substitute(content: bytes, pattern: str, replacement: str) -> bytes:
    """As `re.sub`, which would be many times slower on a large file."""
    whole = pa.scalar(content, pa.large_binary())
    return pc.replace_substring_regex(whole, pattern, replacement).as_py()


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        blank[blank] = cells[blank].fillna("").str.strip() == ""
        if not blank.any():
            return frame
    return frame[~blank]


def _names(line: str, separator: str) -> list[str]:
    """The names that a line would give the columns, if it were the header."""
    mark = re.escape(separator)
    cells = re.findall(rf"{mark} *(?:({QUOTED})|([^{mark}]*))", separator + line)
    return [tidy(in_quotes[1:-1].replace('""', '"') or bare) for in_quotes, bare in cells]


def _match_columns(
    content: bytes, source: str, reading: Reading, optional: str
) -> tuple[str, list[str]] | None:
    """The separator and the columns' names that `columns` implies, or None if there is a header."""
    if not (columns := reading.columns):
        return None
    separators = reading.separator or SEPARATORS
    row = rf"(?m)^(?=.*\S)(?:(?<![^\n {re.escape(separators)}]){QUOTED}|.)+"  # the first with cells
    first = next(re.finditer(row.encode(), content))[0].decode()
    splits = {separator: _names(first, separator) for separator in separators}
    known = set(map(loose, columns))
    for cells in splits.values():
        if len(known.intersection(map(loose, cells))) == len(cells) >= len(known) - 1:
            return None  # as new rows may have, though the training file did not
    for names in (columns, [name for name in columns if loose(name) != loose(optional)]):
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            is_split = len(cells) > 1 or all(len(other) == 1 for other in splits.values())
            if is_split and len(cells) >= len(names) and not any(cells[len(names) :]):
                return separator, names
    raise TableError(
        f"`columns` has {counted(len(columns), 'name')}, but the first row of {source} has "
        f"{counted(max(map(len, splits.values())), 'cell')}: {quoted(first)}. Name every column, "
        "and set `separator` if it is not a comma, semicolon, tab or |.",
        "columns",
    )


def _find_header(
    content: bytes, source: str, reading: Reading, wanted: Collection[str]
) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    keys = set(map(loose, wanted))
    splits = [
        (separator, above, list(filter(None, _names(line.decode(), separator))))
        for above, line in enumerate(islice(io.BytesIO(content), HEADER_WITHIN))
        for separator in reading.separator or SEPARATORS
    ]
    naming = [split for split in splits if keys.intersection(map(loose, split[2]))]
    if not naming:
        name, names = next(iter(wanted)), max((split[2] for split in splits), key=len)
        raise TableError(
            f"{source} has no column {name!r}. Its first {HEADER_WITHIN} lines must include a "
            "header that names the columns, split by a comma, semicolon, tab, | or `separator`. "
            + suggest(name, map(quoted, names[:50]))
            + " If it has no header, name every column in order under `columns`.",
            "target",
        )
    # A title may repeat a column's name, but is narrower. The header may leave one column unnamed.
    widest = max(len(names) for _, _, names in naming)
    enough = max(widest - 1, min(widest, 2))
    return next((separator, above) for separator, above, names in naming if len(names) >= enough)

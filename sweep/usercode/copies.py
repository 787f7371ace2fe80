"""The study's copies of the user's files, and the short diff that a refusal shows.

Source is copied exactly. A settings file may hold credentials in any shape, so none of its text is
kept: only a salted hash of each line, which is enough to tell which lines have changed.
"""

import difflib
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sweep.spec.credentials import MASK, is_opaque, is_secret_name, may_be_secret_name, redact
from sweep.store.paths import StudyPaths
from sweep.usercode.project import is_source
from sweep.wording import counted

_SETTINGS = (".cfg", ".conf", ".gin", ".ini", ".json", ".toml", ".yaml", ".yml")
_LARGEST_SOURCE, _LARGEST_SETTINGS = 2**21, 2**16
_DIFF_LINES, _DIFF_WIDTH = 10, 160
_SALT_BYTES, _HASH_BYTES = 16, 3  # a short hash tells lines apart, and confirms few guesses
_SETTING_NAME = re.compile(r"""([\w.-]+)['"]?\s*[:=]\s*""")


def save_copy(paths: StudyPaths, run: int, label: str, content: bytes | None) -> None:
    """Keeps `content` as run number `run` saw the file `label`."""
    if content is None:
        return
    if _is_settings(label):
        salt = os.urandom(_SALT_BYTES).hex().encode()
        content = b"\n".join([salt, *_line_hashes(content, salt)])
    (copy := _copy_path(paths, run, label)).parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(content)


def content_to_copy(path: Path) -> bytes | None:
    """The content of a source or settings file. None for data and for a file of credentials."""
    with suppress(OSError):
        if _is_settings(path.name):
            is_private = path.name.startswith(".") or is_secret_name(path.stem)
            is_kept = path.stat().st_size <= _LARGEST_SETTINGS and not is_private
        else:
            is_kept = is_source(path) and path.stat().st_size <= _LARGEST_SOURCE
        return path.read_bytes() if is_kept else None
    return None


def last_copy(paths: StudyPaths, runs: int, label: str) -> bytes | None:
    """The latest copy of the file `label` that any of the first `runs` runs made."""
    copies = (_copy_path(paths, run, label) for run in range(runs, 0, -1))
    return next((copy.read_bytes() for copy in copies if copy.is_file()), None)


def saved_sources(paths: StudyPaths, run: int) -> dict[str, Path]:
    """The copies of source files that run number `run` made, by their labels."""
    folder = paths.source_copy(run)
    return {
        "/".join(
            ".." if part == "_parent" else part for part in copy.relative_to(folder).parts
        ): copy
        for copy in folder.rglob("*")
        if copy.is_file() and copy.suffix != ".hashes"
    }


def short_diff(label: str, old: bytes, new: bytes, secrets: Sequence[str]) -> Iterator[str]:
    """The first lines in which the content `new` differs from the copy `old`, masked."""
    lines = (_settings_diff if _is_settings(label) else _source_diff)(label, old, new, secrets)
    yield from (line[:_DIFF_WIDTH] for line in itertools.islice(lines, _DIFF_LINES))
    if next(lines, None) is not None:
        yield "..."


def _source_diff(label: str, old: bytes, new: bytes, secrets: Sequence[str]) -> Iterator[str]:
    before, after = (redact(each.decode(errors="replace"), secrets) for each in (old, new))
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    for line in itertools.islice(lines, 2, None):
        is_heading = line.startswith("@@")
        yield f"{label}:{line.split()[2][1:].partition(',')[0]}" if is_heading else line


def _settings_diff(label: str, old: bytes, new: bytes, secrets: Sequence[str]) -> Iterator[str]:
    salt, *before = old.split(b"\n")
    shown = list(_masked_settings(new, secrets))
    matcher = difflib.SequenceMatcher(None, before, _line_hashes(new, salt))
    for kind, old_start, old_stop, start, stop in matcher.get_opcodes():
        if kind != "equal":
            yield f"{label}:{start + 1}"
            if old_stop > old_start:
                yield f"-({counted(old_stop - old_start, 'line')})"
            yield from (f"+{line}" for line in shown[start:stop])


def _masked_settings(content: bytes, secrets: Sequence[str]) -> Iterator[str]:
    """Each line, less opaque words and all that follows or is indented under a doubtful name."""
    secret_indent = None
    for raw in content.splitlines():
        line = raw.decode(errors="replace")
        indent = len(line) - len(line.lstrip(" \t-"))
        if secret_indent is not None and (indent > secret_indent or not _SETTING_NAME.search(line)):
            yield line[:indent] + MASK
            continue
        name = next((m for m in _SETTING_NAME.finditer(line) if may_be_secret_name(m[1])), None)
        secret_indent = indent if name else None
        line = redact(line[: name.end()] + MASK if name else line, secrets)
        # A word before a colon or an equals sign is a setting's name.
        values = r"""(?<![\w+.-])[\w+.-]++(?!['"]?(?::|\s*=\s*[^\s='"]|\s+=))"""
        yield re.sub(values, lambda word: MASK if is_opaque(word[0]) else word[0], line)


def _line_hashes(content: bytes, salt: bytes) -> list[bytes]:
    hashes = (hashlib.sha256(salt + line).digest() for line in content.splitlines())
    return [each[:_HASH_BYTES].hex().encode() for each in hashes]


def _is_settings(label: str) -> bool:
    return Path(label).suffix.lower() in _SETTINGS


def _copy_path(paths: StudyPaths, run: int, label: str) -> Path:
    parts = Path(f"{label}.hashes" if _is_settings(label) else label).parts
    return paths.source_copy(run).joinpath(*("_parent" if part == ".." else part for part in parts))

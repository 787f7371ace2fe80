"""A sweep file or dict as the user gave it, able to say on which line an error lies."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sweep.errors import InputError, Key, suggest
from sweep.spec.document import Document, read_document
from sweep.spec.schema import Checkpoints, Section, Spec, Stop

_SECTIONS: dict[Key, type[Section]] = {(): Spec, ("stop",): Stop, ("checkpoints",): Checkpoints}
_OBJECTS_CURE = (
    "a `model` study reads its network and data from files, so that it can load them again later: "
    "'model': 'net.py:build', 'data': {'path': 'table.parquet', 'target': COLUMN}. To train on "
    "objects in memory, give a `function` that calls sweep.keras.fit."
)


@dataclass(frozen=True)
class SweepFile:
    spec: Spec
    base: Path  # what its paths are relative to
    study: Path
    document: Document | None
    function: Callable[..., Any] | None  # given as an object, in a dict


def read_sweep_file(source: str | os.PathLike[str] | Mapping[str, Any], **flags: Any) -> SweepFile:
    """Reads and checks `source`. Those `flags` that are not None override its keys."""
    flags = {key: value for key, value in flags.items() if value is not None}
    folder = flags.pop("dir", None)
    document = None if isinstance(source, Mapping) else read_document(Path(source))
    data = document.data if document else source
    with located(document):
        if not isinstance(data, Mapping):
            raise InputError("a sweep file is a mapping, with lines such as `model: logreg`.", ())
        if "parameters" in data and {"method", "program", "metric"} & data.keys():
            raise InputError(
                "this is a W&B sweep. Translate it with `sweep import-wandb FILE`.", ()
            )
        data = {**data, **flags}
        if callable(data.get("model")) or hasattr(data.get("data"), "shape"):
            raise InputError(_OBJECTS_CURE, ("model" if callable(data.get("model")) else "data",))
        function = data["function"] if callable(data.get("function")) else None
        if function is not None:
            data["function"] = getattr(function, "__qualname__", type(function).__name__)
        spec = _validate(data if document else _plain(data), flags)
        base = document.path.parent.absolute() if document else Path.cwd()
        if folder is None and spec.dir is not None:
            folder = base / Path(spec.dir).expanduser()
        if folder is None and document:
            folder = Path("runs", document.path.stem)
        if folder is None:
            raise InputError("a dict must name the study's folder. Add 'dir': 'runs/NAME'.", ())
    return SweepFile(spec, base, Path(folder).absolute(), document, function)


@contextmanager
def located(document: Document | None) -> Iterator[None]:
    """Puts the file, line and key in front of an InputError that names a key."""
    try:
        yield
    except InputError as error:
        if error.key is None:
            raise
        place = f"{document.path}:{document.line_of(error.key)}" if document else ""
        parts = (place, ".".join(map(str, error.key)), str(error))
        raise InputError(": ".join(filter(None, parts))) from None


def _plain(value: Any) -> Any:
    """Python's richer types as YAML would have given them."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _validate(data: dict[str, Any], flags: Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate({k: v for k, v in data.items() if not _is_blank(k, v)})
    except ValidationError as invalid:
        error = invalid.errors()[0]
    key, cause = _written_part(error["loc"], data), error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        known = _SECTIONS[key[:-1]].model_fields
        raise InputError(f"unknown key. {suggest(str(key[-1]), known)}", key)
    if error["type"] in ("model_type", "dict_type"):
        cause = "expected a mapping, {key: value}"
    elif "[key]" in error["loc"]:
        cause = "a name must be text, so quote it"
    message = f"{cause.replace('Input should be', 'expected')}, got {error['input']!r:.80}."
    if key and key[0] in flags:
        raise InputError(f"--{key[0]}: {message}")
    raise InputError(message, key)


def _is_blank(key: str, value: Any) -> bool:
    """A key with nothing after it, as when its lines are commented out, takes its default."""
    return value is None and key in Spec.model_fields


def _written_part(location: tuple[Any, ...], data: Any) -> tuple[Any, ...]:
    """Drops the names of union members that pydantic mixes into a location."""
    key = []
    for part in location:
        keys = range(len(data)) if isinstance(data, list) else data
        if isinstance(data, dict | list) and part in keys:
            key.append(part)
            data = data[part]
    return tuple(key)

"""A sweep file or dict as the user gave it, able to say on which line an error lies."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.spec.document import Document, read_document
from sweep.spec.options import parse_options
from sweep.spec.schema import Spec

_OBJECTS_CURE = (
    "a `model` study reads its network and data from files, so that it can load them again later: "
    "'model': 'net.py:build', 'data': {'path': 'table.parquet', 'target': COLUMN}. To train on "
    "objects in memory, give a `function` that calls sweep.keras.fit."
)


@dataclass(frozen=True)
class SweepFile:
    """A checked sweep file, and where its paths lead."""

    spec: Spec
    base: Path  # what its paths are relative to
    study: Path
    document: Document | None
    function: Callable[..., Any] | None  # given as an object, in a dict
    is_dir_given: bool = False  # whether `study` is from --dir


def read_sweep_file(source: str | os.PathLike[str] | Mapping[str, Any], **flags: Any) -> SweepFile:
    """Reads and checks `source`. Those `flags` that are not None override its keys."""
    flags = {key: value for key, value in flags.items() if value is not None}
    folder = given = flags.pop("dir", None)
    document = None if isinstance(source, Mapping) else read_document(Path(source))
    data = document.data if document else source
    with located(document):
        if not isinstance(data, Mapping):
            raise InputError("a sweep file is a mapping, with lines such as `model: logreg`.", ())
        if "parameters" in data and {"method", "program", "metric"} & data.keys():
            raise InputError(
                "this is a W&B sweep. Translate it with `sweep import-wandb FILE`.", ()
            )
        for key in (key for key in data if key in ("direction", "mode", "metric", "objective")):
            raise InputError(
                "unknown key. Name the metric under its direction, as in `minimize: val_loss` or "
                "`maximize: accuracy`.",
                (key,),
            )
        data = {**data, **flags}
        if callable(data.get("model")) or hasattr(data.get("data"), "shape"):
            raise InputError(_OBJECTS_CURE, ("model" if callable(data.get("model")) else "data",))
        function = data["function"] if callable(data.get("function")) else None
        if function is not None:
            data["function"] = getattr(function, "__qualname__", type(function).__name__)
        spec = _validate(data if document else plain(data), flags)
        base = document.path.parent.absolute() if document else Path.cwd()
        if folder is None and spec.dir is not None:
            folder = base / Path(spec.dir).expanduser()
        if folder is None and document:
            folder = Path("runs", document.path.stem)
        if folder is None:
            raise InputError("a dict must name the study's folder. Add 'dir': 'runs/NAME'.", ())
    return SweepFile(spec, base, Path(folder).absolute(), document, function, given is not None)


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
        error.args, error.key = (": ".join(filter(None, parts)),), None
        raise error from None


def plain(value: Any) -> Any:
    """Python's richer types as YAML would have given them."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _validate(data: dict[str, Any], flags: Mapping[str, Any]) -> Spec:
    try:
        return parse_options(Spec, {k: v for k, v in data.items() if not _is_blank(k, v)})
    except InputError as error:
        if error.key and error.key[0] in flags:
            raise InputError(f"--{error.key[0]}: {error}") from None
        raise


def _is_blank(key: str, value: Any) -> bool:
    """A key with nothing after it, as when its lines are commented out, takes its default."""
    return value is None and key in Spec.model_fields

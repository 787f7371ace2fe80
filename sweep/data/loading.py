"""A model's data: loaded once, checked, and described for `build`. Imports no TensorFlow."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sweep.data.arrays import Converter, each, leaves
from sweep.data.targets import Target, describe_targets
from sweep.errors import InputError, suggest
from sweep.usercode import importing

KEY = ("data",)
PARTS = ("train", "validation", "test")
_TASKS = ("classify", "regress")
_SCANNED_EXAMPLES = 10_000  # of each part of a stream, to find its classes

Source = str | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Data:
    """What `build` is given.

    Each part is an `(x, y)` pair or a `tf.data.Dataset` of examples. Where x or y is a dict,
    `input_shape` or `outputs` is one too. `outputs` is the number of classes, or else the target's
    width. `info` is whatever `load()` returned under that key.
    """

    train: Any = field(repr=False)
    validation: Any = field(repr=False)
    test: Any = field(repr=False)
    input_shape: Any
    outputs: Any
    task: str
    targets: Target | dict[str, Target]
    info: dict[str, Any]


def is_stream(part: Any) -> bool:
    return hasattr(part, "element_spec")


def load_data(source: Source, base: Path, seed: int) -> Data:
    """`source` is the sweep file's `data`, and `base` is that file's folder."""
    name, options = _name_and_options(source, base)
    try:
        if name is None:
            from sweep.data import tables

            loaded = tables.load(options, base, seed)
        else:
            loaded = _call(_loader(name, base), name, options)
        return _describe(loaded)
    except InputError as error:
        raise InputError(str(error), error.key or KEY) from None
    except Exception as error:
        raise InputError(f"cannot load the data: {importing.describe_error(error)}", KEY) from error


def is_preloadable(source: Source, base: Path) -> bool:
    """Imports what a table or a built-in needs, and says whether that can do without TensorFlow."""
    name, options = _name_and_options(source, base)
    if name is None:
        importlib.import_module("sweep.data.tables")
        return True
    if ":" in name:
        return False
    module = importlib.import_module(f"sweep.models.datasets.{name}")
    return hasattr(module, "is_local") and module.is_local(**options)


def _name_and_options(source: Source, base: Path) -> tuple[str | None, dict[str, Any]]:
    options: dict[str, Any] = {"name": source} if isinstance(source, str) else dict(source)
    name = options.pop("name", None)
    if name is not None and isinstance(options.get("path"), str):
        options["path"] = base / Path(options["path"]).expanduser()
    return name, options


def _loader(name: str, base: Path) -> Callable[..., Any]:
    return importing.load(name if ":" in name else f"sweep.models.datasets.{name}:load", base, KEY)


def _call(load: Callable[..., Any], name: str, options: dict[str, Any]) -> Any:
    taken = inspect.signature(load).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        for option in options.keys() - taken.keys():
            cure = suggest(option, taken) or "Remove it."
            raise InputError(f"{name} does not take this option. {cure}", (*KEY, option))
    return load(**options)


def _describe(loaded: Any) -> Data:
    _check_keys(loaded)
    converter = Converter()
    parts = {name: _part(name, loaded[name], converter) for name in PARTS if name in _given(loaded)}
    shapes = {name: _example_shapes(part) for name, part in parts.items()}
    for name, shape in shapes.items():
        if shape != shapes["train"]:
            raise InputError(
                f"an (x, y) example has shapes {shapes['train']} in train, but {shape} in {name}. "
                "Prepare every part in the same way."
            )
    labels = {name: _scan(part) if is_stream(part) else part[1] for name, part in parts.items()}
    targets = describe_targets(labels, loaded.get("task"), loaded.get("outputs"))
    if is_stream(parts["train"]):
        each(_check_mixed, labels["train"], targets)
    for name, part in parts.items():
        if not is_stream(part):
            parts[name] = (part[0], each(lambda y, target: target.encode(y), part[1], targets))
    is_regression = all(target.kind == "numbers" for target in leaves(targets))
    names = each(lambda target: list(target.names), targets)
    return Data(
        train=parts["train"],
        validation=parts["validation"],
        test=parts.get("test"),
        input_shape=shapes["train"][0],
        outputs=each(lambda target: target.outputs, targets),
        task="regress" if is_regression else "classify",
        targets=targets,
        info=({"classes": names} if any(leaves(names)) else {}) | dict(loaded.get("info") or {}),
    )


def _given(loaded: Mapping[str, Any]) -> list[str]:
    return [key for key, value in loaded.items() if value is not None]


def _check_keys(loaded: Any) -> None:
    example = '{"train": (x, y), "validation": (x, y)}'
    if not isinstance(loaded, Mapping):
        raise InputError(f"load() must return {example}, not a {type(loaded).__name__}.")
    known = (*PARTS, "task", "outputs", "info")
    for key in loaded.keys() - set(known):
        raise InputError(f"load() returned an unknown key, {key!r}. {suggest(str(key), known)}")
    for key in {"train", "validation"} - set(_given(loaded)):
        raise InputError(f"load() returned no {key} part. Return {example}.")
    if loaded.get("task") not in (None, *_TASKS):
        raise InputError(f"task must be classify or regress, not {loaded['task']!r}.")


def _part(name: str, part: Any, converter: Converter) -> Any:
    pair = part.element_spec if is_stream(part) else part
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise InputError(f"{name} must be an (x, y) pair, or a tf.data.Dataset of such pairs.")
    if is_stream(part):
        if all(spec.shape[:1].as_list() == [None] for side in pair for spec in leaves(side)):
            raise InputError(
                f"{name} is already in batches, but `batch_size` decides those. "
                "Return single examples: remove .batch(), or add .unbatch()."
            )
        if any(spec.dtype.name == "string" for spec in leaves(pair[1])):
            raise InputError(
                f"y of {name} is text, but a tf.data.Dataset needs its classes numbered from 0. "
                "Map y through keras.layers.StringLookup(vocabulary=names, num_oov_indices=0)."
            )
        return part
    x, y = (each(converter.convert, side) for side in pair)
    counts = [len(array) for array in (*leaves(x), *leaves(y))]
    if len(set(counts)) > 1:
        raise InputError(
            f"the arrays of {name} hold different numbers of examples: {counts}. "
            "Give one y for each x, and several inputs or targets as a dict."
        )
    if not counts[0]:
        raise InputError(f"{name} has no examples.")
    if not all(map(is_finite, leaves(x))):
        raise InputError(f"x of {name} has NaN or infinite values. Fill or drop them in load().")
    return x, y


def is_finite(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite([array.min(), array.max()]).all())


def _example_shapes(part: Any) -> tuple[Any, ...]:
    if is_stream(part):
        return tuple(each(lambda spec: tuple(spec.shape), side) for side in part.element_spec)
    return tuple(each(lambda array: array.shape[1:], side) for side in part)


def _scan(stream: Any) -> Any:
    """The first targets of a stream. Large ones, such as images, are not classes: a few will do."""
    shapes = [spec.shape.num_elements() for spec in leaves(stream.element_spec[1])]
    count = _SCANNED_EXAMPLES + 1 if all(size and size <= 1000 for size in shapes) else 1
    for batch in stream.take(count).map(lambda x, y: y).batch(count).as_numpy_iterator():
        return batch
    raise InputError("a tf.data.Dataset has no examples.")


def _check_mixed(y: np.ndarray, target: Target) -> None:
    """A long stream in order of class hides classes from the scan, and defeats the shuffle."""
    labels = y.argmax(axis=-1) if target.kind == "one_hot" else y
    is_one_label_each = target.kind in ("classes", "one_hot") and labels.size == len(y)
    if len(y) <= _SCANNED_EXAMPLES or not is_one_label_each:
        return
    labels = labels.ravel()
    runs = 1 + np.count_nonzero(labels[1:] != labels[:-1])
    if runs == len(np.unique(labels)) and runs <= len(labels) // 2:
        raise InputError(
            f"train is not mixed: its first {_SCANNED_EXAMPLES:,} examples "
            f"{'all have the same class' if runs == 1 else 'come one class after another'}. "
            "Shuffle its source, such as the list of files, before you make the tf.data.Dataset. "
            'If y is not classes, return "task": "regress".'
        )

"""Turns a sweep file's `data` into the checked `Data` that a model's `build` receives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from sweep.data.arrays import OnDemand, each, leaves
from sweep.data.folds import Fold, being_loaded
from sweep.data.imbalance import imbalance_notes
from sweep.data.loaders import KEY, Source, import_loader, is_image_folder
from sweep.data.pooling import POOLED, pooled_fold
from sweep.data.splits import check_parts, example_shapes, is_stream, labels_of, needs_stream
from sweep.data.targets import Target, Task, describe_targets
from sweep.data.uneven import Uneven, values_of, with_values
from sweep.errors import InputError
from sweep.extras import refuse_without_tensorflow
from sweep.spec.options import Section, parse_options
from sweep.usercode.importing import describe_error

# What becomes a stream, and how to do without one.
_STREAMED = {
    Uneven: ("a list of examples that differ in length", "pad them to one length in load()"),
    OnDemand: ("a folder of images as large as this", "lower `image_size`"),
}


@dataclass(frozen=True, eq=False)
class Data:
    """The examples of a `model` sweep and their description, as `build` receives them.

        def build(data: sweep.Data, units: int = 64) -> keras.Model:
            x = keras.Input(data.input_shape)
            hidden = keras.layers.Dense(units, "relu")(x)
            return keras.Model(x, keras.layers.Dense(data.outputs)(hidden))

    Attributes:
        train: `(x, y)` or `(x, y, weights)`, as arrays or a `tf.data.Dataset` of single examples.
        validation: The examples that trials are ranked on, in the same form.
        test: The examples for `sweep eval`, or None.
        input_shape: The shape of one example's x, with None for a length that varies. It is a
            dict if x is.
        outputs: The number of classes, or else the width of y. It is a dict if y is.
        task: "regress" if every target holds amounts, and "classify" otherwise.
        targets: The `Target` that describes y. It is a dict if y is.
        info: What `load()` returned under that key, with the names of text labels as "classes".
        notes: What the user should know about the data, which `check` and `run` print.
    """

    train: Any = field(repr=False)
    validation: Any = field(repr=False)
    test: Any = field(repr=False)
    input_shape: Any
    outputs: Any
    task: str
    targets: Target | dict[str, Target]
    info: dict[str, Any]
    notes: tuple[str, ...] = ()


class _Returned(Section):
    """The mapping that a `load()` returns."""

    model_config = ConfigDict(strict=False)  # a count is often one of NumPy's integers

    train: Any = Field(description="an (x, y) pair")
    validation: Any = Field(description="an (x, y) pair")
    test: Any = None
    task: Task | None = None
    outputs: int | dict[Any, int | None] | None = None
    info: dict[Any, Any] | None = None
    batched: Literal[False] | None = None
    notes: tuple[str, ...] = ()


def load_data(source: Source, base: Path, seed: int, fold: Fold | None = None) -> Data:
    """Loads and checks the data that `source`, the sweep file's `data`, names.

    `base` is the sweep file's folder, and `seed` decides how a table or folder is split.
    With a `fold`, the train and validation parts are that fold's.
    """
    token = being_loaded.set(fold := fold and Fold(fold.number, fold.count))
    try:
        returned = _parse(import_loader(source, base, seed)())
        is_made = not fold or fold.is_made or is_image_folder(source, base)  # which may be cached
        return _describe(returned, seed, None if is_made else fold)
    except InputError as error:
        raise InputError(str(error), error.key or KEY) from None
    except Exception as error:
        raise InputError(f"cannot load the data: {describe_error(error)}", KEY) from error
    finally:
        being_loaded.reset(token)


def _parse(returned: Any) -> _Returned:
    if not isinstance(returned, Mapping):
        example = '{"train": (x, y), "validation": (x, y)}'
        raise InputError(f"load() must return {example}, not a {type(returned).__name__}.")
    try:
        return parse_options(_Returned, dict(returned))
    except InputError as error:  # its key is a place in the returned mapping, not in the sweep file
        place = "".join(f"[{name!r}]" for name in error.key or ())
        raise InputError(f"load(){place}: {error}") from None


def _describe(returned: _Returned, seed: int, unmade: Fold | None) -> Data:
    parts = check_parts(returned.train, returned.validation, returned.test, returned.batched)
    labels = {name: labels_of(part) for name, part in parts.items()}
    info = returned.info or {}
    targets = describe_targets(list(labels.values()), returned.task, returned.outputs, info)
    if unmade and "preparation" in info:
        cause = "each fold prepares the table anew, so load() must call from_frame every time."
        raise InputError(cause, ("folds",))
    if unmade:
        parts |= pooled_fold(parts, leaves(targets)[0], unmade, seed)
        returned = returned.model_copy(update={"notes": (*returned.notes, POOLED)})
    if is_stream(parts["train"]):
        from sweep.data.streams import check_mixed

        each(check_mixed, labels["train"], targets)
    for name, part in parts.items():
        if not is_stream(part):
            parts[name] = (part[0], each(_encode, targets, part[1]), *part[2:])
            if kind := needs_stream(part):
                refuse_without_tensorflow(*_STREAMED[kind], KEY)
                from sweep.data.streams import as_stream

                parts[name] = as_stream(parts[name], seed if name == "train" else None)
    names = each(lambda target: list(target.names), targets)
    info = ({"classes": names} if any(leaves(names)) else {}) | info
    return Data(
        train=parts["train"],
        validation=parts["validation"],
        test=parts.get("test"),
        input_shape=example_shapes(parts["train"])[0],
        outputs=each(lambda target: target.outputs, targets),
        task="regress" if all(t.kind == "numbers" for t in leaves(targets)) else "classify",
        targets=targets,
        info=info,
        notes=(*returned.notes, *imbalance_notes(labels["train"], targets, info.get("classes"))),
    )


def _encode(target: Target, y: Any) -> Any:
    return with_values(y, target.encode(values_of(y)))

"""Matches a network's outputs to the data's targets, and refuses those that cannot fit."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import isfunction, signature
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.data.arrays import is_finite
from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.data.targets import Target, are_shares
from sweep.engine.backends.chosen import backend
from sweep.engine.batches import unpacked
from sweep.engine.forms import LossProbe, Probe
from sweep.engine.heads import Head, Kind
from sweep.engine.variables import Tensor
from sweep.errors import InputError
from sweep.internals.keras import layers_of, logits_of

_TARGETS_SAMPLE = 256


def of_head(values: Any, name: str | None) -> Any:
    """One head's part of y, or of weights, which may be shared by all heads."""
    return values.get(name) if isinstance(values, Mapping) else values


def find_heads(
    model: keras.Model, data: Data, x: Any, y: Any, outputs: Any, own_loss: Callable | None
) -> list[Head]:
    """The heads of `model`, whose `outputs` for the batch `x` should match the targets `y`.

    `own_loss` gives the model's loss for any y and outputs, if it states one. An output may then
    mean something that the data does not show, in which case it is no head.
    """
    probe, in_training = Probe(model, x), Probe(model, x, training=True)
    flat = keras.tree.flatten(outputs)
    for place, output in enumerate(flat):
        if np.all(np.asarray(output) == 1) and probe.form(place) == "always 1":
            raise InputError(
                "like a softmax over one unit, the network always predicts 1. "
                "Use sigmoid for two classes, or no activation for amounts."
            )

    def loss_with(name: str | None, place: int, labels: Tensor, output: Tensor) -> Tensor:
        assert own_loss
        changed = keras.tree.pack_sequence_as(outputs, [*flat[:place], output, *flat[place + 1 :]])
        return own_loss(labels if name is None else {**y, name: labels}, changed)

    def head(name: str | None, place: int) -> Head:
        labels, output, form = of_head(y, name), flat[place], partial(probe.form, place)
        loss = own_loss and partial(LossProbe, partial(loss_with, name, place), labels, output)
        kind, unit = _kind(model, data, name, labels, output, form, loss)
        gives_logits = _gives_logits(name, kind, output, form, loss)
        may_differ = kind != "numbers" and not gives_logits and _has_modes(model)
        trains_on_logits = may_differ and in_training.form(place) == "logits"
        width = 1 if kind == "binary" or output.ndim < 2 else output.shape[-1]
        is_softmax = kind in ("classes", "one_hot") and not gives_logits
        # Logits that Keras has noted can rule a sigmoid out, which saves trying the network.
        noted = logits_of(output)
        if is_softmax and (noted is None or ops.all(ops.sigmoid(noted) == output)):
            is_softmax = form() != "sigmoid"
        streamed = is_stream(data.train)
        return Head(
            name, place, kind, width, gives_logits, trains_on_logits, is_softmax, streamed, unit
        )

    heads, excused = [], (InputError,) if own_loss else ()
    with suppress(*excused):
        for name, place in _places(model, y, outputs).items():
            with suppress(*excused):
                heads.append(head(name, place))
    return heads


def _has_modes(model: keras.Model) -> bool:
    """Whether any code of the user's is told if the model is training."""
    calls = (getattr(layer, "function", type(layer).call) for layer in layers_of(model))
    own = (c for c in calls if isfunction(c) and not c.__module__.startswith("keras."))
    return any("training" in signature(call).parameters for call in own)


def _places(model: keras.Model, y: Any, outputs: Any) -> dict[str | None, int]:
    """Where each target's output is among the flattened `outputs`, by the target's name."""
    count = len(keras.tree.flatten(outputs))
    if not isinstance(y, Mapping):
        if count > 1:
            raise InputError(
                f"the network has {count} outputs, but y is one array. Make y a dict with the "
                "outputs' names, or give model.compile() a loss."
            )
        return {None: 0}
    places = keras.tree.pack_sequence_as(outputs, range(count))
    if not isinstance(outputs, Mapping):
        names = list(y) if len(y) == count == 1 else getattr(model, "output_names", ())
        places = dict(zip(names, range(count), strict=False))
    if set(places) != set(y):
        raise InputError(
            f"y has the targets {sorted(y)}, but the network's outputs are {sorted(places)}. "
            "Return a dict of outputs with the targets' names."
        )
    return {name: places[name] for name in y}


def _kind(
    model: keras.Model,
    data: Data,
    name: str | None,
    labels: Tensor,
    output: Tensor,
    form: Callable,
    probe_loss: Callable | None,
) -> tuple[Kind, float]:
    """The kind of an output's target, and what 1 in that target is in the user's own units."""
    kind: Kind
    if hasattr(model, "targets"):
        kind, classes, unit = _derived_kind(model, data, name), output.shape[-1], 1.0
    else:
        target = of_head(data.targets, name)
        kind, classes, unit = target.kind, target.outputs, target.scale
        _check_labels(data, name, kind)
        if target.may_be_classes:
            fits = output.shape == labels.shape
            if form() != "softmax" and not (
                fits and probe_loss and probe_loss(True).takes_logits()
            ):
                raise InputError(
                    "each y adds up to 1, so it could be soft labels or amounts. Make load() "
                    'return "task", as classify or regress.',
                    ("data",),
                )
            kind = "one_hot"
    return _fit_shapes(name, kind, classes, tuple(labels.shape[1:]), tuple(output.shape[1:])), unit


def _derived_kind(model: keras.Model, data: Data, name: str | None) -> Kind:
    """The kind of target that `model.targets` makes. Floats made from classes are soft labels."""
    x, y = unpacked(backend.first_examples(data.train, _TARGETS_SAMPLE))[:2]
    derived = np.asarray(of_head(model.targets(x, y), name))
    if derived.dtype.kind != "f":
        return "classes"
    other = keras.tree.map_structure(lambda labels: ops.cast(labels == 0, labels.dtype), y)
    target: Target | None = of_head(data.targets, name)
    is_of_y = not np.array_equal(derived, of_head(model.targets(x, other), name))
    if not (is_of_y and target and 0 <= derived.min() <= derived.max() <= 1):
        return "numbers"
    if target.kind in ("classes", "one_hot") and are_shares(derived):
        return "one_hot"
    is_yes_or_no = target.kind == "flags" or (target.kind, target.outputs) == ("classes", 2)
    return "flags" if is_yes_or_no else "numbers"


def _gives_logits(
    name: str | None, kind: Kind, output: Tensor, form_of: Callable, probe_loss: Callable | None
) -> bool:
    is_exclusive = kind in ("classes", "one_hot")
    loss = probe_loss(is_exclusive) if probe_loss else None
    if loss and (loss.takes_logits() if kind == "numbers" else loss.is_reversed()):
        raise InputError("by its loss, the output is no estimate of y.")
    if kind == "numbers" or (logits_of(output) is not None and kind != "flags"):
        return False
    form = form_of()
    if form == "softmax" and kind == "flags":
        raise InputError(
            f"the network's {name or 'output'} is a softmax, but an example of y may have any "
            "number of labels. End with sigmoid, or with no activation."
        )
    if form in ("softmax", "sigmoid"):
        return False
    if loss:
        return loss.takes_logits()
    if form == "logits" or is_exclusive:  # a softmax does not mind logits that have one sign
        return True
    raise InputError(
        f"the network's {name or 'output'} is neither logits, which take both signs, nor "
        "probabilities, which lie on both sides of 0.5 and within 0 to 1. End with sigmoid or with "
        "no activation. Or say what it is in `build`, with from_logits True or False: "
        "model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))"
    )


def _fit_shapes(
    name: str | None, kind: Kind, classes: int, wanted: tuple[int, ...], got: tuple[int, ...]
) -> Kind:
    if kind == "classes":
        wanted = (*(wanted[:-1] if wanted[-1:] == (1,) else wanted), classes)
        if classes <= 2 and got in ((*wanted[:-1], 1), wanted[:-1]):
            return "binary"
        if got[:-1] == wanted[:-1] and got[-1:] >= wanted[-1:]:
            return kind
    elif got in (wanted, (*wanted, 1)) or wanted == (*got, 1):
        return kind
    elif kind == "flags" and got == (*wanted, 2):  # one of two classes for each step or pixel
        return "classes"
    cure = "Add a Flatten layer" if len(got) > max(len(wanted), 1) else "End with that many units"
    task = ', return "task": "classify" if y is classes' if kind == "numbers" and not wanted else ""
    raise InputError(
        f"the network's {name or 'output'} has shape {got} for an example, but the data needs "
        f"{wanted or (1,)}. {cure}{task}, or give model.compile() a loss."
    )


def _check_labels(data: Data, name: str | None, kind: str) -> None:
    for part in (data.train, data.validation):
        if is_stream(part):
            continue
        y = of_head(part[1], name)
        if not is_finite(y):
            raise InputError("y has NaN or infinite values. Drop those examples.", ("data",))
        if kind == "classes" and y.min() < 0:
            raise InputError(
                f"y has the label {y.min()}, but classes are numbered from 0. Renumber them, "
                'or return "task": "regress".',
                ("data",),
            )

"""Changing how layers behave for the length of one trace, and leaving them as they were."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras


def layers_of(model: keras.Model, kind: type) -> list[Any]:
    """At any depth. Subclasses are left out, since they may behave differently."""
    return [layer for layer in model._flatten_layers() if type(layer) is kind]


@contextmanager
def overridden(layers: list[Any], name: str, value: Callable[[Any], Any]) -> Iterator[None]:
    """Gives each layer the attribute `value(layer)`, out of sight of Keras's tracking."""
    before = [
        (vars(layer), {name: vars(layer)[name]} if name in vars(layer) else {}) for layer in layers
    ]
    for layer in layers:
        vars(layer)[name] = value(layer)
    try:
        yield
    finally:
        for attributes, original in before:
            del attributes[name]
            attributes.update(original)

"""The input of a network that takes one row of numbers, which a table's text can be part of."""

from typing import Any

import keras

from sweep import Data, InputError


def flat_input(data: Data) -> tuple[Any, Any]:
    """A network's input, and that input as one row. Text is a 0 or 1 for each possible token."""
    if "vocabularies" not in data.info:
        x = keras.Input(_fixed_shape(data))
        return x, keras.layers.Flatten()(x)
    x, rows = table_input(data)
    for name, vocabulary in data.info["vocabularies"].items():
        rows.append(keras.layers.CategoryEncoding(len(vocabulary), "multi_hot")(x[name]))
    return x, joined(rows)


def table_input(data: Data) -> tuple[dict[str, Any], list[Any]]:
    """The inputs of a table with text, and in a list the one for its other columns, if any."""
    texts = data.info["vocabularies"]
    x = {
        name: keras.Input(shape, name=name, dtype="int32" if name in texts else "float32")
        for name, shape in data.input_shape.items()
    }
    return x, [x[name] for name in x if name not in texts]


def joined(rows: list[Any]) -> Any:
    """These rows as one."""
    return keras.layers.Concatenate()(rows) if len(rows) > 1 else rows[0]


def chain(data: Data, layers: list[keras.Layer]) -> keras.Model:
    """The network that passes the flat input through each of `layers` in turn."""
    if "vocabularies" not in data.info:
        return keras.Sequential([keras.Input(_fixed_shape(data)), keras.layers.Flatten(), *layers])
    x, row = flat_input(data)
    for layer in layers:
        row = layer(row)
    return keras.Model(x, row)


def _fixed_shape(data: Data) -> tuple[int, ...]:
    if isinstance(data.input_shape, dict) or None in data.input_shape:
        raise InputError(
            f"this model needs one input of a fixed shape, but x has {data.input_shape}. Write a "
            "`build` for it.",
            ("model",),
        )
    return data.input_shape

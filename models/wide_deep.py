"""A linear model, a deep one or their sum, over a table's numbers, categories and text."""

from collections.abc import Sequence

import keras

from sweep import Data, InputError
from sweep.models.inputs import flat_input

REVISION = 1


def build(
    data: Data,
    kind: str = "both",
    crosses: bool = False,
    embedding: int = 8,
    layers: Sequence[int] = (64, 32),
    dropout: float = 0.0,
) -> keras.Model:
    """A network for the table in `data`.

    Args:
        kind: "linear", "deep", or "both", which adds their outputs.
        crosses: Whether the linear part has a weight for each pair of categories.
        embedding: The width that the deep part gives each column of categories or text.
        layers: The widths of the deep part's hidden layers, each followed by `dropout`.
    """
    if kind not in ("linear", "deep", "both"):
        raise InputError(f"must be linear, deep or both, not {kind!r}.", key=("params", "kind"))
    row, flat = flat_input(data)
    # Data that is not a table says nothing of its columns, and is all numbers.
    numeric, blocks = data.info.get("numeric", flat.shape[1]), data.info.get("categories", [])
    parts = []
    if kind != "deep":
        wide = keras.layers.Dense(data.outputs, kernel_initializer="zeros", name="wide")
        parts.append(wide(flat))
        if crosses and len(blocks) > 1:
            hot, shape = flat[:, numeric : numeric + sum(blocks)], (sum(blocks), data.outputs)
            pairs = keras.layers.EinsumDense(
                "bi,ijo->bjo", shape, kernel_initializer="zeros", name="crosses"
            )
            parts.append(keras.layers.Dot(axes=1)([hot, pairs(hot)]))
    if kind != "linear":
        columns, start = [flat[:, :numeric]] if numeric else [], numeric
        texts = map(len, data.info.get("vocabularies", {}).values())
        for index, size in enumerate([*blocks, *texts]):
            embed = keras.layers.Dense(embedding, use_bias=False, name=f"embedding_{index}")
            columns.append(embed(flat[:, start : start + size]))
            start += size
        hidden = keras.ops.concatenate(columns, axis=1)
        for index, units in enumerate(layers):
            hidden = keras.layers.Dense(units, activation="relu", name=f"hidden_{index}")(hidden)
            hidden = keras.layers.Dropout(dropout)(hidden) if dropout else hidden
        parts.append(keras.layers.Dense(data.outputs, name="deep")(hidden))
    return keras.Model(row, sum(parts[1:], parts[0]))

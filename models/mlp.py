"""A stack of dense layers."""

from collections.abc import Sequence

import keras

from sweep import Data, InputError
from sweep.models.inputs import chain

REVISION = 1


def build(
    data: Data,
    layers: int | Sequence[int] = (128,),
    depth: int | None = None,
    width: int = 128,
    dropout: float = 0.0,
    activation: str = "relu",
) -> keras.Model:
    """Hidden layers, each followed by `activation` and `dropout`, and then the outputs.

    `layers` lists the hidden layers' widths. In its place, give `depth` layers of one `width`.
    """
    if depth is not None or width != 128:
        if layers != (128,):
            raise InputError("give layers, or depth and width, but not both.", ("params", "layers"))
        layers = [width] * (1 if depth is None else depth)
    hidden = []
    for index, units in enumerate([layers] if isinstance(layers, int) else layers, 1):
        hidden.append(keras.layers.Dense(units, activation, name=f"hidden_{index}"))
        if dropout:
            hidden.append(keras.layers.Dropout(dropout))
    return chain(data, [*hidden, keras.layers.Dense(data.outputs, name="output")])

"""One trunk, and a softmax head for each attribute of an image. The loss is the heads' sum."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from sweep import Data, InputError

REVISION = 1


def build(
    data: Data,
    trunk: str = "mlp",
    layers: Sequence[int] = (128,),
    filters: int = 16,
    dropout: float = 0.0,
    heads: Mapping[str, int] | None = None,
) -> keras.Model:
    """A network for `data` whose y maps each attribute's name to its labels.

    Args:
        trunk: "mlp", or "conv" to start with a convolution of `filters` filters and pooling.
        layers: The widths of the dense layers, each followed by `dropout`.
        heads: Each attribute's number of classes. By default the data's labels decide.
    """
    if trunk not in ("mlp", "conv"):
        raise InputError(f"must be mlp or conv, not {trunk!r}.", key=("params", "trunk"))
    if not isinstance(data.outputs, Mapping):
        raise InputError("attributes needs y to map each attribute to its labels.", ("data",))
    heads = heads or data.outputs
    check_labels(data, heads)
    hidden = image = keras.Input(data.input_shape)
    if trunk == "conv":
        if len(data.input_shape) not in (2, 3):
            raise InputError(f"conv needs images, but an input has shape {data.input_shape}.")
        hidden = keras.layers.Reshape((*data.input_shape, 1)[:3])(hidden)
        hidden = keras.layers.Conv2D(filters, 3, activation="relu")(hidden)
        hidden = keras.layers.MaxPooling2D()(hidden)
    hidden = keras.layers.Flatten()(hidden)
    for units in layers:
        hidden = keras.layers.Dense(units, activation="relu")(hidden)
        hidden = keras.layers.Dropout(dropout)(hidden) if dropout else hidden
    outputs = {
        name: keras.layers.Dense(classes, activation="softmax", name=name)(hidden)
        for name, classes in heads.items()
    }
    model = keras.Model(image, outputs)
    model.compile(
        optimizer=None,
        loss=dict.fromkeys(heads, "sparse_categorical_crossentropy"),
        metrics={name: [keras.metrics.SparseCategoricalAccuracy("accuracy")] for name in heads},
    )
    return model


def check_labels(data: Data, heads: Mapping[str, int]) -> None:
    """Refuses labels that do not fit `heads`. On a GPU they would give NaN instead of an error."""
    if set(heads) != set(data.outputs):
        raise InputError(
            f"the heads are {sorted(heads)}, but the data has labels for {sorted(data.outputs)}. "
            "Give each attribute one head.",
            key=("params", "heads"),
        )
    for part in ("train", "validation", "test"):
        pair = getattr(data, part)
        # A streamed data set cannot be looked through ahead of time.
        for name, labels in pair[1].items() if isinstance(pair, tuple) else ():
            if len(wrong := np.flatnonzero(~np.isin(labels, range(heads[name])))):
                raise InputError(
                    f"head {name!r} has classes 0 to {heads[name] - 1}, but {part} example "
                    f"{wrong[0]} has the label {labels[wrong[0]]}. Correct the label or `heads`.",
                    key=("params", "heads"),
                )

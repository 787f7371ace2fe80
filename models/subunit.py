"""Predicts cells' spike counts from a visual stimulus, through subunits that share a filter.

A subunit sees one window through the shared filter plus its own deviation, whose squares cost
`lam_w`. Each cell pools the subunits' outputs with weights that cannot be negative.
"""

import keras
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sweep import Data, InputError

REVISION = 1


def build(
    data: Data,
    architecture: str = "one_layer",
    lam_w: float = 0.1,
    window: int = 4,
    stride: int = 2,
    downsample: int = 2,
    coarse_window: int = 2,
    coarse_stride: int = 1,
    rich_window: int = 4,
    rich_stride: int = 2,
    filters: int = 2,
) -> keras.Model:
    """A subunit model of the cells in `data`.

    Args:
        architecture: "one_layer" puts subunits of side `window` on the stimulus, `stride` apart.
            "two_layer" first shrinks it by `downsample`, and takes `coarse_window` and
            `coarse_stride`. "rich" shares several `filters`, each with a learned rectifier, and
            takes `rich_window` and `rich_stride`.
        lam_w: The weight in the loss of the subunits' squared deviations.
    """
    if len(data.input_shape) not in (2, 3) or data.task != "regress":
        raise InputError(
            "subunit needs an image for x, a count for each cell for y, and `task: regress`.",
            key=("data",),
        )
    stimulus = keras.Input(data.input_shape)
    image = keras.layers.Reshape((*data.input_shape, 1)[:3])(stimulus)
    if architecture == "one_layer":
        outputs = keras.layers.ReLU()(subunits(image, window, stride, 1, lam_w))
    elif architecture == "two_layer":
        mean = keras.initializers.Constant(1 / downsample)
        coarse = keras.layers.DepthwiseConv2D(
            downsample, downsample, depthwise_initializer=mean, use_bias=False, name="downsample"
        )(image)
        outputs = keras.layers.ReLU()(subunits(coarse, coarse_window, coarse_stride, 1, lam_w))
    elif architecture == "rich":
        drive = subunits(image, rich_window, rich_stride, filters, lam_w)
        outputs = keras.layers.PReLU(shared_axes=[1, 2], name="rectifier")(drive)
    else:
        raise InputError(
            f"must be one_layer, two_layer or rich, not {architecture!r}.",
            key=("params", "architecture"),
        )
    pooling = keras.layers.Dense(
        data.outputs,
        activation="softplus",
        kernel_initializer=keras.initializers.RandomUniform(0, 0.1),
        kernel_constraint="non_neg",
        name="pooling",
    )
    model = keras.Model(stimulus, pooling(keras.layers.Flatten()(outputs)))
    # The loss includes the penalty, so it cannot compare trials that differ in `lam_w`.
    model.compile(optimizer=None, loss="poisson", metrics=[keras.metrics.Poisson("poisson")])
    model.pictures = shared_filters
    return model


def subunits(
    image: keras.KerasTensor, window: int, stride: int, filters: int, lam_w: float
) -> keras.KerasTensor:
    """Every window's response to each filter, before rectification."""
    if window > min(image.shape[1:3]):
        raise InputError(f"a window of {window} does not fit a stimulus of {image.shape[1:3]}.")
    windows = patches(image, window, stride)
    small = keras.initializers.RandomNormal(stddev=0.01)  # so that the data picks the filter's sign
    shared = keras.layers.Dense(filters, kernel_initializer=small, name="shared")
    deviations = keras.layers.EinsumDense(
        "bijw,ijwf->bijf",
        (*windows.shape[1:3], filters),
        kernel_initializer="zeros",
        kernel_regularizer=keras.regularizers.L2(lam_w),
        name="deviations",
    )
    return shared(windows) + deviations(windows)


def patches(image: keras.KerasTensor, window: int, stride: int) -> keras.KerasTensor:
    """The pixels of each window. Keras's `extract_patches` fails with a stride in Keras 3.13."""
    places = np.arange(np.prod(image.shape[1:]), dtype=np.int32).reshape(image.shape[1:])
    views = sliding_window_view(places, (window, window, image.shape[3]))[::stride, ::stride]
    return keras.ops.take(keras.layers.Flatten()(image), views.reshape(*views.shape[:2], -1), 1)


def shared_filters(model: keras.Model, data: Data) -> dict[str, np.ndarray]:
    """The shared filters side by side, with grey for zero."""
    kernel = model.get_layer("shared").get_weights()[0]
    channels = (*data.input_shape, 1)[2]
    window = round((len(kernel) / channels) ** 0.5)
    strip = np.hstack(list(kernel.T.reshape(-1, window, window, channels).mean(axis=3)))
    return {"filters": 0.5 + strip / (2 * np.abs(strip).max() or 1)}

"""A dense or convolutional autoencoder of images. `val_error` is its mean squared error."""

from typing import Any

import keras
import numpy as np
from keras import ops

from sweep import Data, InputError

REVISION = 1
PICTURED = 12


def build(
    data: Data,
    kind: str = "dense",
    code: int = 16,
    units: int = 128,
    filters: int = 8,
    shift: int = 0,
    noise: float = 0.0,
) -> keras.Model:
    """A network that reconstructs the x of `data`.

    Args:
        kind: "dense" has a layer of `units` on each side of the code, "conv" one of `filters`.
        code: The width of the narrowest layer.
        shift: The most pixels by which a training image is moved.
        noise: The deviation of noise that is added to training inputs, but not to their targets.
    """
    if kind not in ("dense", "conv"):
        raise InputError(f"must be dense or conv, not {kind!r}.", key=("params", "kind"))
    is_image = len(data.input_shape) in (2, 3)
    if not is_image and (kind == "conv" or shift):
        raise InputError(f"conv and shift need images, but an input has shape {data.input_shape}.")
    shape = (*data.input_shape, 1)[:3]
    if kind == "dense":
        encoder = [keras.layers.Flatten(), keras.layers.Dense(units, activation="relu")]
        decoder = [
            keras.layers.Dense(units, activation="relu"),
            keras.layers.Dense(int(np.prod(data.input_shape))),
        ]
    else:
        half = (-(-shape[0] // 2), -(-shape[1] // 2), filters)
        encoder = [
            keras.layers.Reshape(shape),
            keras.layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
        ]
        decoder = [
            keras.layers.Dense(int(np.prod(half)), activation="relu"),
            keras.layers.Reshape(half),
            keras.layers.Conv2DTranspose(shape[2], 4, strides=2, padding="same"),
            keras.layers.Cropping2D(((0, shape[0] % 2), (0, shape[1] % 2))),
        ]
    noisy = [keras.layers.GaussianNoise(noise)] if noise else []
    layers = [*noisy, *encoder, keras.layers.Dense(code, name="code"), *decoder]
    restore_shape = keras.layers.Reshape(data.input_shape)
    model = keras.Sequential([keras.Input(data.input_shape), *layers, restore_shape])
    # The loss includes `l2`, so it cannot compare trials that differ in it.
    model.compile(optimizer=None, loss="mse", metrics=[keras.metrics.MeanSquaredError("error")])
    model.targets = lambda x, y: x
    if shift:
        model.augment = lambda x, y, seed: (shifted(x, shift, seed), y)
    if is_image:
        model.pictures = reconstructions
    return model


def shifted(images: Any, most: int, seed: Any) -> Any:
    """Moves each image by up to `most` pixels, drawn with `seed`, and fills in with zeros."""
    count, (height, width, *channels) = ops.shape(images)[0], images.shape[1:]
    padded = ops.pad(images, [(0, 0), (most, most), (most, most), (0, 0)][: len(images.shape)])
    places = np.arange(padded.shape[1] * padded.shape[2], dtype=np.int32).reshape(padded.shape[1:3])
    corners = drawn((2, count), 2 * most + 1, seed)
    starts = ops.arange(count) * places.size + corners[0] * padded.shape[2] + corners[1]
    kept = starts[:, None, None] + places[:height, :width]
    return ops.take(ops.reshape(padded, (-1, *channels)), kept, axis=0)


def drawn(shape: tuple[Any, ...], end: int, seed: Any) -> Any:
    """Whole numbers from 0 to below `end`. Keras on TensorFlow takes no tensor as a seed."""
    if keras.backend.backend() != "tensorflow":
        return keras.random.randint(shape, 0, end, seed=seed)
    import tensorflow as tf

    return tf.random.stateless_uniform(shape, seed, 0, end, "int32")


def reconstructions(model: keras.Model, data: Data) -> dict[str, np.ndarray]:
    """Validation images in up to three columns, each with its reconstruction on its right."""
    if isinstance(data.validation, tuple):
        images = data.validation[0][:PICTURED]
    else:
        images = next(iter(data.validation.batch(PICTURED)))[0].numpy()
    images = np.resize(images, (PICTURED, *data.input_shape)).astype(np.float32)
    pairs = np.concatenate([images, model(images)], axis=2)
    pairs = np.clip((pairs - images.min()) / (np.ptp(images) or 1), 0, 1)
    if pairs.shape[3:] != (3,):
        pairs = pairs.reshape(*pairs.shape[:3], -1).mean(axis=3)
    framed = np.pad(pairs, [(0, 0), (1, 1), (1, 1), (0, 0)][: pairs.ndim], constant_values=0.5)
    rows = [np.hstack(list(row)) for row in np.split(framed, PICTURED // 3)]
    return {"reconstructions": np.vstack(rows)}

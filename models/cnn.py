"""Two convolutions, each with pooling, and then a dense layer."""

import keras

from sweep import Data, InputError

REVISION = 1


def build(
    data: Data, filters: int = 16, kernel: int = 3, units: int = 128, dropout: float = 0.0
) -> keras.Model:
    """A convolutional network for the images in `data`.

    The first convolution has `filters` filters of side `kernel`, and the second twice as many. The
    dense layer has `units`, with `dropout` on both sides of it.
    """
    if isinstance(data.input_shape, dict) or len(data.input_shape) not in (2, 3):
        raise InputError(f"cnn needs images, but an input has shape {data.input_shape}.", ("data",))
    model = keras.Sequential([keras.Input(data.input_shape)])
    if len(data.input_shape) == 2:
        model.add(keras.layers.Reshape((*data.input_shape, 1)))
    for index in (1, 2):
        name = f"conv_{index}"
        model.add(keras.layers.Conv2D(filters * index, kernel, padding="same", name=name))
        # Rectifying after the pooling gives the same result for a quarter of the work.
        model.add(keras.layers.MaxPooling2D())
        model.add(keras.layers.ReLU())
    model.add(keras.layers.Flatten())
    for dense in (
        keras.layers.Dense(units, "relu", name="hidden"),
        keras.layers.Dense(data.outputs, name="output"),
    ):
        if dropout:
            model.add(keras.layers.Dropout(dropout))
        model.add(dense)
    return model

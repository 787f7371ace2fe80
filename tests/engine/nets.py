"""Networks and data as a user would write them."""

import keras
import numpy as np
from keras import layers

if IS_JAX := keras.backend.backend() == "jax":
    import jax
else:
    import tensorflow as tf

TRAIN, FEATURES, CLASSES = 70, 6, 3


def examples(count, seed):
    x = np.random.default_rng(seed).normal(size=(count, FEATURES))
    return x, (x @ np.random.default_rng(0).normal(size=(FEATURES, CLASSES))).argmax(axis=1)


def load(labels="classes"):
    recode = {
        "classes": lambda x, y: y,
        "one_hot": lambda x, y: np.eye(CLASSES)[y],
        "text": lambda x, y: np.array(["ant", "bee", "cat"])[y],
        "binary": lambda x, y: (y == 0).astype(float),
        "numbers": lambda x, y: x.sum(axis=1),
        "named": lambda x, y: {"kind": y, "size": x.sum(axis=1)},
    }[labels]
    parts = {"train": examples(TRAIN, 1), "validation": examples(25, 2), "test": examples(30, 3)}
    return {name: (x, recode(x, y)) for name, (x, y) in parts.items()}


def stream(endless=False):
    parts = {name: tf.data.Dataset.from_tensor_slices(part) for name, part in load().items()}
    return parts | {"train": parts["train"].repeat()} if endless else parts


def plain(data, end=None, units=5, outputs=None):
    ending = {"layer": [layers.Softmax()], "hidden": [layers.Softmax(), layers.Flatten()]}
    return keras.Sequential(
        [
            keras.Input(data.input_shape),
            layers.Dense(units, "tanh"),
            layers.Dense(outputs or data.outputs, None if end in ending else end),
            *ending.get(end, []),
        ]
    )


def compiled(data, way, learning_rate=0.01):
    model, loss = plain(data, "softmax"), "sparse_categorical_crossentropy"
    if way == "never":
        return model
    if way == "default":
        model.compile(loss=loss)
    elif way == "mixed":
        model.dtype_policy = "mixed_float16"
        model.compile(loss=loss)
    elif way == "clipped":
        model.compile(keras.optimizers.Adam(clipnorm=1.0), loss)
    elif way == "object":
        model.compile(keras.optimizers.RMSprop(learning_rate), loss)
    else:
        model.compile(optimizer=way, loss=loss)
    return model


def takes_lr(data, lr):
    return plain(data)


def one_unit(data, end, loss=None):
    model = plain(data, end, outputs=1)
    if loss:
        model.compile(loss=loss, metrics=["accuracy"])
    return model


def long_stream(order="sorted", each=12_000, labels="classes"):
    y = np.repeat(np.arange(CLASSES), each)
    y = y if order == "sorted" else np.random.default_rng(0).permutation(y)
    y = {"classes": y, "one_hot": np.eye(CLASSES)[y], "text": y.astype(str)}[labels]
    part = tf.data.Dataset.from_tensor_slices((np.zeros((len(y), 1)), y))
    return {"train": part, "validation": part}


def noisy(data):
    """With everything that has state of its own."""
    return keras.Sequential(
        [
            keras.Input(data.input_shape),
            layers.Dense(8, use_bias=False, kernel_constraint=keras.constraints.MaxNorm(0.9)),
            layers.ActivityRegularization(l2=0.01),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Dropout(0.3),
            layers.Dense(data.outputs),
        ]
    )


def noise_like(x, seed):
    return (
        jax.random.normal(seed, x.shape)
        if IS_JAX
        else tf.random.stateless_normal(tf.shape(x), seed)
    )


def augmented(data):
    model = noisy(data)
    model.augment = lambda x, y, seed: (x + 0.1 * noise_like(x, seed), y)
    model.pictures = lambda model, data: {"first/kernel": model.get_weights()[0]}
    return model


def unseeded_noise(data):
    model = plain(data)
    model.augment = lambda x, y, seed: (x + tf.random.normal(tf.shape(x)), y)
    return model


def two_heads(data, stated=False):
    row = keras.Input(data.input_shape)
    hidden = layers.Dense(5, "tanh", kernel_regularizer="l1", activity_regularizer="l2")(row)
    kind, size = layers.Dense(CLASSES, "softmax", name="kind"), layers.Dense(1, name="size")
    model = keras.Model(row, {"kind": kind(hidden), "size": size(hidden)})
    if stated:
        model.compile(
            optimizer=None,
            loss={"kind": "sparse_categorical_crossentropy", "size": "mse"},
            loss_weights={"kind": 1.0, "size": 0.5},
            metrics={"kind": ["accuracy"], "size": [keras.metrics.RootMeanSquaredError("rmse")]},
        )
    return model


class Scale(layers.Layer):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def call(self, x):
        return halve(x) * self.factor


def halve(x):
    return x / 2


def custom(data):
    normalize = layers.Normalization()
    normalize.adapt(data.train[0])
    return keras.Sequential(
        [
            keras.Input(data.input_shape),
            normalize,
            layers.Dense(5, halve),
            Scale(3.0),
            layers.Lambda(lambda x: keras.ops.tanh(x)),
            layers.Dense(data.outputs),
        ]
    )


class Subclassed(keras.Model):
    def __init__(self, data):
        super().__init__()
        self.output_layer = layers.Dense(data.outputs)

    def call(self, x):
        return self.output_layer(x)


def subclassed(data):
    return Subclassed(data)


def recurrent(data):
    return keras.Sequential(
        [
            keras.Input(data.input_shape),
            layers.Reshape((3, 2)),
            layers.Conv1D(2, 2),
            layers.LSTM(4, dropout=0.2),
            layers.Dense(data.outputs),
        ]
    )


def of_plain_layers(data, units=4, rate=0.2, activation="relu", l2=0.001):
    inputs = keras.Input(data.input_shape)
    left = layers.Dense(units, activation, kernel_regularizer=keras.regularizers.L2(l2))(inputs)
    left = layers.ReLU()(layers.BatchNormalization()(left))
    inner = [layers.Dense(4 * units), layers.LeakyReLU(), layers.Dropout(rate), layers.Flatten()]
    right = keras.Sequential(inner)(layers.Rescaling(0.5)(inputs))
    outputs = layers.Dense(data.outputs)(layers.Concatenate()([left, right]))
    return keras.Model(inputs, layers.Activation("softmax")(outputs))


def scaled_by_its_width(data, units=4):
    scale = layers.Lambda(lambda x: x / units)
    hidden = [layers.Dense(units), scale, layers.Dense(data.outputs)]
    return keras.Sequential([keras.Input(data.input_shape), *hidden])


def random_start(data, draws=True, seed=None):
    model = plain(data)
    if draws:
        model.layers[0].bias.assign(tf.random.normal([5], seed=seed))
    return model


def unshared(data, **arguments):
    """Code of the user's own, however idle, gives a network a program of its own."""
    model = of_plain_layers(data, **arguments)
    model.targets = lambda x, y: y
    return model


class RowCounter(layers.Layer):
    """Keeps the number of examples that it saw in its last training step."""

    def build(self, shape):
        self.rows = self.add_weight(shape=(), initializer="zeros", trainable=False, name="rows")

    def call(self, x, training=False):
        if training:
            self.rows.assign(keras.ops.cast(keras.ops.shape(x)[0], "float32"))
        return x


def counting_rows(data):
    counter = RowCounter(name="counter")
    return keras.Sequential([keras.Input(data.input_shape), counter, layers.Dense(data.outputs)])


def named(data, name="first"):
    return keras.Sequential([keras.Input(data.input_shape), layers.Dense(data.outputs, name=name)])


def two_dropouts(data, first=0.5, second=0.0):
    hidden = [layers.Dropout(first), layers.Dense(4), layers.Dropout(second)]
    return keras.Sequential([keras.Input(data.input_shape), *hidden, layers.Dense(data.outputs)])


def always_dropping(data, rate=0.5):
    inputs = keras.Input(data.input_shape)
    return keras.Model(
        inputs, layers.Dense(data.outputs)(layers.Dropout(rate)(inputs, training=True))
    )


def reads_sizes(data, activation=None, regularizer=None):
    penalty = regularizer and keras.regularizers.OrthogonalRegularizer()
    hidden = [layers.Dense(8, kernel_regularizer=penalty), layers.Activation(activation)]
    return keras.Sequential([keras.Input(data.input_shape), *hidden, layers.Dense(data.outputs)])


def drawn(data):
    """With each kind of random initial weights, and dropout."""
    kinds = ("glorot_uniform", "he_normal", "random_normal", "orthogonal")
    hidden = [layers.Dense(7, "tanh", kernel_initializer=kind) for kind in kinds]
    last = [layers.Dropout(0.3), layers.Dense(data.outputs)]
    return keras.Sequential([keras.Input(data.input_shape), *hidden, *last])


def awkward(data, kind="softmax", first=4, second=2):
    """Plain layers, joined in ways that padding could get wrong."""
    x = inputs = keras.Input(data.input_shape)
    if kind == "shared":
        dropout, norm = layers.Dropout(0.2), layers.BatchNormalization(momentum=0.5)
        inner = keras.Sequential([keras.Input(data.input_shape), layers.Dense(2), norm])
        x = layers.Concatenate()([dropout(layers.Dense(first, "sigmoid")(x)), dropout(x), inner(x)])
    else:
        x = layers.Dense(first, keras.ops.softmax if kind == "softmax" else "sigmoid")(x)
    x = layers.Flatten("channels_first" if kind == "channels" else None)(x)
    x = layers.Dense(second, "sigmoid", kernel_constraint="unit_norm")(layers.Dropout(0.3)(x))
    return keras.Model(inputs, layers.Dense(data.outputs)(x))


def half_precision(data, units=5):
    hidden = [layers.Dense(n, dtype="mixed_bfloat16") for n in (units, data.outputs)]
    end = layers.Activation("softmax", dtype="float32")
    return keras.Sequential([keras.Input(data.input_shape), *hidden, end])

"""Networks and data that a fast path, or a guess about their outputs, would get wrong."""

import keras
import numpy as np
from keras import layers, ops
from nets import CLASSES, FEATURES, examples


def load(labels="classes", weights=False, count=64):
    recode = {
        "classes": lambda x, y: y,
        "binary": lambda x, y: (x[:, 0] > 0.8).astype(int),
        "named": lambda x, y: np.where(x[:, 0] > 0.8, "fraud", "ok"),
        "flags": lambda x, y: (x[:, :3] > 0).astype(int),
        "one_hot": lambda x, y: np.eye(CLASSES)[y],
        "soft": lambda x, y: np.eye(CLASSES)[y] * 0.7 + 0.1,
    }[labels]
    parts = {}
    for seed, name in enumerate(("train", "validation", "test")):
        x, y = examples(count, seed + 1)
        parts[name] = (x, recode(x, y), np.abs(x[:, 1]))[: 2 + weights]
    return parts


def tagged():
    """Padded sequences in order of length, with a label for each step."""
    generator = np.random.default_rng(0)
    x = generator.integers(1, 9, (48, 8))
    x[np.arange(8) >= np.sort(generator.integers(1, 9, 48))[:, None]] = 0
    return {"train": (x, x % 3), "validation": (x, generator.integers(0, 3, x.shape))}


def uneven():
    x, y = tagged()["train"]
    part = ([row[row > 0] for row in x], [tags[row > 0] for row, tags in zip(x, y, strict=True)])
    return {"train": part, "validation": part}


def tagger(data, masks=True):
    embedding = layers.Embedding(9, 4, mask_zero=masks)
    return keras.Sequential([keras.Input((None,), dtype="int32"), embedding, layers.Dense(3)])


ENDS = {
    "logits": list,
    "sigmoid": lambda: [layers.Activation("sigmoid")],
    "softmax": lambda: [layers.Softmax()],
    "hard_sigmoid": lambda: [layers.Activation("hard_sigmoid")],
    "by_hand": lambda: [layers.Lambda(lambda z: (ops.tanh(z / 2) + 1) / 2)],
    "small_logits": lambda: [layers.Rescaling(0.01, offset=0.5)],
    "relu": lambda: [layers.ReLU()],
}


def ending(data, end="logits", units=1, loss=None, metrics=()):
    model = keras.Sequential([keras.Input((FEATURES,)), layers.Dense(units), *ENDS[end]()])
    made = {
        "auc": lambda: keras.metrics.AUC(name="auc"),
        "recall": lambda: keras.metrics.Recall(name="recall"),
        "above_zero": lambda: keras.metrics.BinaryAccuracy(name="above_zero", threshold=0.0),
        "accuracy": lambda: "accuracy",
    }
    if loss == "from_logits":
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
    if loss or metrics:
        model.compile(loss=loss, metrics=[made[name]() for name in metrics])
    return model


def smoothed(data):
    model = ending(data, "softmax", CLASSES)
    model.targets = lambda x, y: y * 0.7 + 0.1
    return model


class SumPenalty(layers.Layer):
    def call(self, x):
        self.add_loss(0.01 * ops.sum(ops.square(x)))
        return x


class Centre(layers.Layer):
    def call(self, x):
        return x - ops.mean(x, 0)


class InPython(layers.Layer):
    def call(self, x):
        return x if ops.max(x) < 100 else -x

    def compute_output_shape(self, shape):
        return shape


class Peak(layers.Layer):
    """Keeps state where Keras does not look for weights."""

    def build(self, shape):
        self.generator = keras.random.SeedGenerator(1)

    def call(self, x, training=False):
        state = self.generator.state
        if training:
            state.assign(ops.cast(ops.ones(2) * 1000 * ops.max(ops.abs(x)), state.dtype))
        return x * ops.cast(state[0], "float32") / 1000


class Blind(keras.Sequential):
    def test_step(self, data):
        return super().test_step((data[0] * 0, data[1]))


def odd(data, case="plain", late_l2=None):
    dense = layers.Dense(4, "tanh")
    middle = {
        "spectral": lambda: [layers.SpectralNormalization(dense)],
        "sum_penalty": lambda: [dense, SumPenalty()],
        "centred": lambda: [dense, Centre()],
        "in_python": lambda: [dense, InPython()],
        "hashed": lambda: [layers.Hashing(4), layers.Embedding(4, 2), layers.Flatten()],
        "peak": lambda: [dense, Peak()],
        "stateful": lambda: [layers.Reshape((3, 2)), layers.SimpleRNN(3, stateful=True)],
    }.get(case, lambda: [dense])()
    first = keras.Input((FEATURES,), batch_size=16 if case == "stateful" else None)
    model = (Blind if case == "test_step" else keras.Sequential)([first, *middle, layers.Dense(3)])
    if late_l2:
        dense.kernel.regularizer = keras.regularizers.L2(late_l2)
    return model


class Noise(layers.Layer):
    def __init__(self, source, **keys):
        super().__init__(**keys)
        self.source, self.generator = source, np.random.default_rng(0)

    def call(self, x):
        if self.source == "keras":
            return x + keras.random.normal(ops.shape(x))
        if self.source == "outside":
            return x + keras.random.normal(ops.shape(x), seed=OUTSIDE)
        if self.source == "tensorflow":
            import tensorflow as tf

            return x + tf.random.normal(tf.shape(x))
        return x + float((np.random if self.source == "numpy" else self.generator).normal())

    def compute_output_shape(self, shape):
        return shape


OUTSIDE = keras.random.SeedGenerator(5)


class InTraining(layers.Wrapper):
    def call(self, x, training=False):
        return self.layer(x) if training else x


def noisy(data, source="keras"):
    noise = InTraining(Noise(source))
    return keras.Sequential([keras.Input((FEATURES,)), noise, layers.Dense(CLASSES)])

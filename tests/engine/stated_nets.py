"""Networks whose outputs can only be understood from their loss, or from how they train."""

import keras
import numpy as np
from keras import layers, ops

FEATURES = 4


def load(labels):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(32, FEATURES)).astype("float32")
    x[:2, 0] = 1  # so that the first examples show only one answer
    yes = (x[:, 0] > 0).astype(int)
    y = {
        "binary": yes,
        "one_hot": np.eye(2)[yes],
        "soft": np.eye(2)[yes] * 0.8 + 0.1,
        "shares": yes * 0.8 + 0.1,
        "both": {"yes": yes, "code": yes + 2 * (x[:, 1] > 0)},
        "steps": (x > 0).astype(int),
    }[labels]
    part = (x, y, np.abs(x)) if labels == "steps" else (x, y)
    return {"train": part, "validation": part}


def contrastive(y, distance):
    y = ops.reshape(y, (-1, 1))
    return y * distance**2 + (1 - y) * ops.relu(1 - distance) ** 2


def linear(data, units=1, loss=None):
    model = keras.Sequential([keras.Input((FEATURES,)), layers.Dense(units)])
    kind = keras.losses.CategoricalCrossentropy if units > 1 else keras.losses.BinaryCrossentropy
    if isinstance(loss, float):
        model.compile(loss=kind(from_logits=True, label_smoothing=loss))
    elif loss:
        model.compile(loss=contrastive if loss == "contrastive" else loss)
    return model


class SoftmaxAfterTraining(keras.Sequential):
    def call(self, x, training=False):
        logits = super().call(x)
        return logits if training else keras.activations.softmax(logits)


def two_modes(data):
    return SoftmaxAfterTraining([keras.Input((FEATURES,)), layers.Dense(2)])


def with_code(data, has_losses=True):
    x = keras.Input((FEATURES,))
    model = keras.Model(x, {"yes": layers.Dense(1)(x), "code": layers.Dense(2)(x)})
    losses = {
        "yes": keras.losses.BinaryCrossentropy(from_logits=True),
        "code": lambda y, code: ops.mean(code**2, -1),
    }
    weights, metrics = {"yes": 1.0, "code": 0.1}, {"yes": ["recall"]}
    model.compile(loss=losses if has_losses else None, loss_weights=weights, metrics=metrics)
    return model


def stepwise(data, units):
    steps = [keras.Input((FEATURES,)), layers.Reshape((FEATURES, 1)), layers.Dense(units)]
    return keras.Sequential(steps + [layers.Flatten()] * (units == 1))

"""The same one weight, as a `model` and through sweep.keras.fit. An epoch is one step."""

import keras
import numpy as np
import tensorflow as tf
from faults import MOMENTUM, begin_epoch

import sweep

ONES = np.ones((4, 1), "float32")


class Weight(keras.layers.Layer):
    def __init__(self, fault, **options):
        super().__init__(**options)
        self.fault, self.is_resumed = fault, False
        self.weight = self.add_weight((), "zeros")
        self.steps = self.add_weight((), "zeros", trainable=False)

    def call(self, x, training=False):
        if not training:
            return x * self.weight
        self.steps.assign_add(1)
        state = [tf.convert_to_tensor(variable) for variable in (self.steps, self.weight)]
        factor = tf.numpy_function(self.begin, state, tf.float32)
        return x * self.weight * tf.ensure_shape(factor, ())

    def begin(self, step, weight):
        # No epochs: the engine's check, and the step with which `fit` builds what it then restores.
        if step == 1 and (weight != 0 or self.is_resumed):
            return np.float32(1)
        return np.float32(begin_epoch(self.fault, int(step)))


def load():
    return {"train": (ONES, ONES), "validation": (ONES, ONES), "task": "regress"}


def build(data, fault="none"):
    return keras.Sequential([keras.Input((1,)), Weight(fault)])


def train(trial):
    model = build(None, trial.params.get("fault", "none"))
    model.layers[0].is_resumed = bool(trial.checkpoint)
    model.compile(keras.optimizers.SGD(trial.params["lr"], MOMENTUM), "mse")
    sweep.keras.fit(trial, model, ONES, ONES, validation_data=(ONES, ONES))

"""Turns a spectrogram into a piano roll, with one head for notes' onsets and one for their frames.

The frame head also reads the onset head's output, but does not train it.
"""

from collections.abc import Mapping

import keras
from keras import ops

from sweep import Data, InputError

REVISION = 1


def build(
    data: Data, units: int = 64, context: int = 3, onset_weight: float = 1.0, dropout: float = 0.0
) -> keras.Model:
    """A transcriber for `data` whose y maps `onset` and `frame` to piano rolls.

    Each head is a convolution of `units` filters over `context` frames, followed by `dropout`. The
    loss is `onset_weight * onset_loss + frame_loss`.
    """
    named = set(data.outputs) if isinstance(data.outputs, Mapping) else None
    if len(data.input_shape) != 2 or named != {"onset", "frame"}:
        raise InputError(
            "transcriber needs frames x bins for x, and for y a mapping of `onset` and `frame` to "
            "frames x pitches of 0 and 1.",
            key=("data",),
        )

    def over_time(hidden: keras.KerasTensor) -> keras.KerasTensor:
        hidden = keras.layers.Conv1D(units, context, padding="same", activation="relu")(hidden)
        return keras.layers.Dropout(dropout)(hidden) if dropout else hidden

    def head(name: str, hidden: keras.KerasTensor) -> keras.KerasTensor:
        silent = keras.initializers.Constant(-3)  # as nearly all pitches are, nearly always
        pitches = data.outputs[name]
        return keras.layers.Dense(pitches, "sigmoid", bias_initializer=silent, name=name)(hidden)

    spectrogram = keras.Input(data.input_shape)
    normal = keras.layers.LayerNormalization(center=False, scale=False)(spectrogram)
    onset = head("onset", over_time(normal))
    frame = head("frame", over_time(ops.concatenate([normal, ops.stop_gradient(onset)], axis=-1)))
    model = keras.Model(spectrogram, {"onset": onset, "frame": frame})
    model.compile(
        optimizer=None,
        loss={"onset": "binary_crossentropy", "frame": "binary_crossentropy"},
        loss_weights={"onset": onset_weight, "frame": 1.0},
        metrics={"onset": [F1(name="f1")], "frame": [F1(name="f1")]},
    )
    return model


class F1(keras.metrics.Mean):
    """F1 over every frame and pitch: twice the hits, divided by true plus predicted notes."""

    def update_state(
        self, y_true: keras.KerasTensor, y_pred: keras.KerasTensor, sample_weight: None = None
    ) -> None:
        true, predicted = ops.cast(y_true, self.dtype), ops.cast(y_pred > 0.5, self.dtype)
        self.total.assign_add(2 * ops.sum(true * predicted))
        self.count.assign_add(ops.sum(true + predicted))

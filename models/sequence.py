"""Reads a string of symbols from an image of one line, with CTC.

y holds each string's symbols, numbered from 0 and padded with -1. The network is written as a
string such as `conv16-pool2-bilstm32`; its last output at each column is CTC's blank.
"""

import re
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep import Data, InputError

# TensorFlow has kernels for CTC and edit distance, which are far faster there than loops of ops.
if ON_TENSORFLOW := keras.backend.backend() == "tensorflow":
    import tensorflow as tf

REVISION = 1
LAYER = re.compile(r"(conv|pool|lstm|bilstm)([1-9][0-9]*)(?:x([1-9][0-9]*))?")
KEY = ("params", "network")


def build(data: Data, network: str = "conv16-pool2-bilstm32") -> keras.Model:
    """A line recogniser for `data`. `network` joins its layers with `-`."""
    streamed = not isinstance(data.train, tuple)
    strings = data.train.element_spec[1].shape if streamed else np.shape(data.train[1])[1:]
    if len(data.input_shape) not in (2, 3) or len(strings) != 1 or data.task != "classify":
        raise InputError(
            "sequence needs an image of a line for x, and for y a row of whole numbers: the "
            "symbols, padded with -1.",
            key=("data",),
        )
    line = keras.Input(data.input_shape)
    hidden = keras.layers.Reshape((*data.input_shape, 1)[:3])(line)
    for word in str(network).split("-"):
        hidden = add_layer(hidden, word)
    logits = keras.layers.Dense(data.outputs + 1, name="logits")(columns(hidden))
    if not streamed:
        check_room(data.train[1], logits.shape[1], network)
    model = keras.Model(line, logits)
    model.compile(optimizer=None, loss=ctc_loss, metrics=[LabelErrorRate(name="label_error_rate")])
    return model


def add_layer(hidden: keras.KerasTensor, word: str) -> keras.KerasTensor:
    """Applies the layer that `word` names, such as conv16, to `hidden`."""
    match = LAYER.fullmatch(word)
    if not match or ("lstm" in word and match[3]):
        raise InputError(
            f"{word!r} is not a layer. Join these with '-': conv16, conv16x5 (filters x kernel), "
            "pool2, pool2x1 (height x width), lstm32, bilstm32.",
            KEY,
        )
    kind, size = match[1], int(match[2])
    if "lstm" in kind:
        lstm = keras.layers.LSTM(size, return_sequences=True)
        return (keras.layers.Bidirectional(lstm) if kind == "bilstm" else lstm)(columns(hidden))
    if len(hidden.shape) == 3:
        raise InputError(f"{word} needs an image, so put it before the first LSTM.", KEY)
    if kind == "conv":
        kernel = int(match[3] or 3)
        return keras.layers.Conv2D(size, kernel, padding="same", activation="relu")(hidden)
    pool = (size, int(match[3] or size))
    if np.greater(pool, hidden.shape[1:3]).any():
        raise InputError(f"{word} is larger than the {hidden.shape[1:3]} image left by then.", KEY)
    return keras.layers.MaxPooling2D(pool)(hidden)


def columns(hidden: keras.KerasTensor) -> keras.KerasTensor:
    """An image as a sequence of its columns."""
    if len(hidden.shape) == 3:
        return hidden
    return keras.layers.Reshape((hidden.shape[2], -1))(keras.layers.Permute((2, 1, 3))(hidden))


def check_room(strings: np.ndarray, width: int, network: str) -> None:
    """Refuses a `width` too small for CTC: a column for each symbol, and one between repeats."""
    repeats = (strings[:, 1:] == strings[:, :-1]) & (strings[:, 1:] >= 0)
    needed = ((strings >= 0).sum(axis=1) + repeats.sum(axis=1)).max()
    if needed > width:
        raise InputError(
            f"{network} leaves {width} columns, but a string needs {needed}. Pool the width less, "
            "as pool2x1 does.",
            KEY,
        )


def decode(logits: Any) -> Any:
    """The strings in a batch's output, padded with -1: each column's likeliest symbol, less repeats
    and blanks.
    """
    return ops.ctc_decode(logits, _widths(logits), mask_index=logits.shape[-1] - 1)[0][0]


def ctc_loss(strings: Any, logits: Any) -> Any:
    """The CTC loss of each line, given its true string padded with -1."""
    if ON_TENSORFLOW:  # sparse labels select its kernel
        return tf.nn.ctc_loss(
            _sparse(strings), logits, None, _widths(logits), logits_time_major=False, blank_index=-1
        )
    return ops.ctc_loss(strings, logits, _lengths(strings), _widths(logits), logits.shape[-1] - 1)


def edit_distance(read: Any, strings: Any) -> Any:
    """The edits that turn each row of `read` into that of `strings`. Both are padded with -1."""
    if ON_TENSORFLOW:
        return tf.edit_distance(_sparse(read), _sparse(strings), normalize=False)
    ends = ops.arange(strings.shape[1] + 1)

    def take(edits: Any, symbols: Any) -> tuple[Any, None]:
        """`edits` turn what has been read so far into each beginning of the true string."""
        kept = ops.minimum(edits[:, :-1] + (symbols != strings), edits[:, 1:] + 1)
        best = ops.concatenate([edits[:, :1] + 1, kept], axis=1)
        with_insertions = ends + ops.associative_scan(ops.minimum, best - ends, axis=1)
        return ops.where(symbols >= 0, with_insertions, edits), None

    edits, _ = ops.scan(take, ops.tile(ends, (len(strings), 1)), ops.transpose(read)[..., None])
    return ops.take_along_axis(edits, _lengths(strings)[:, None], axis=1)[:, 0]


class LabelErrorRate(keras.metrics.Mean):
    """Edits needed to correct the decoded strings, for each true symbol."""

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: None = None) -> None:
        self.total.assign_add(ops.cast(ops.sum(edit_distance(decode(y_pred), y_true)), self.dtype))
        self.count.assign_add(ops.cast(ops.sum(_lengths(y_true)), self.dtype))


def _sparse(strings: Any) -> Any:
    places = tf.where(strings >= 0)
    symbols = tf.cast(tf.gather_nd(strings, places), tf.int32)
    return tf.SparseTensor(places, symbols, tf.shape(strings, tf.int64))


def _lengths(strings: Any) -> Any:
    return ops.sum(strings >= 0, axis=1)


def _widths(logits: Any) -> Any:
    return ops.full(ops.shape(logits)[:1], ops.shape(logits)[1], "int32")

"""Checks and makes streams: parts that are a `tf.data.Dataset` of single examples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.data.arrays import OnDemand, each, leaves
from sweep.data.targets import Target
from sweep.data.uneven import Uneven, as_steps
from sweep.data.weights import BAD_WEIGHTS, like_y, weight_shape
from sweep.errors import InputError

_SCANNED_EXAMPLES = 10_000  # of each stream, to find its classes
_SCANNED_VALUES = 10_000_000
_MEASURED_EXAMPLES = 100  # to tell sequences from batches


def check_stream(name: str, stream: Any) -> Any:
    """The stream of the part called `name`, checked, with any weights as float32."""
    if any(isinstance(spec, tf.RaggedTensorSpec) for spec in tf.nest.flatten(stream.element_spec)):
        stream = stream.map(lambda *example: example)  # a ragged tensor's rows are plain tensors
    if any(spec.shape.rank is None for spec in tf.nest.flatten(stream.element_spec)):
        raise InputError(
            f"{name} does not say what shape its examples have. State it with tf.ensure_shape, "
            "and None for a length that varies."
        )
    if any(spec.dtype == tf.string for spec in leaves(stream.element_spec[1])):
        raise InputError(
            f"y of {name} is text, but a tf.data.Dataset needs its classes numbered from 0. "
            "Map y through keras.layers.StringLookup(vocabulary=names, num_oov_indices=0)."
        )
    if len(stream.element_spec) == 2:
        return stream
    _, y_spec, weight_spec = stream.element_spec
    shapes = each(
        lambda y, weights: weight_shape(name, tuple(y.shape), tuple(weights.shape)),
        y_spec,
        like_y(name, y_spec, weight_spec),
    )

    def checked(weights: tf.Tensor, shape: tuple[int | None, ...]) -> tf.Tensor:
        weights = tf.cast(weights if shape else tf.reshape(weights, ()), tf.float32)
        are_valid = tf.reduce_all(tf.math.is_finite(weights) & (weights >= 0))
        with tf.control_dependencies([tf.Assert(are_valid, [BAD_WEIGHTS.format(name)])]):
            return tf.identity(weights)

    stream = stream.map(lambda x, y, w: (x, y, each(checked, like_y(name, y, w), shapes)))
    try:
        stream.take(_MEASURED_EXAMPLES).reduce(0, lambda count, _: count)
    except tf.errors.InvalidArgumentError as error:
        if (problem := BAD_WEIGHTS.format(name)) not in error.message:
            raise
        raise InputError(problem) from None
    return stream


def refuse_batches(stream: Any) -> None:
    """Refuses a training stream whose elements may be batches, and not sequences of one example."""
    specs = tf.nest.flatten(stream.element_spec)
    if any(spec.shape[:1].as_list() != [None] for spec in specs):
        return
    measured = stream.take(_MEASURED_EXAMPLES).map(
        lambda *example: tf.stack([tf.shape(leaf)[0] for leaf in tf.nest.flatten(example)])
    )
    lengths = np.array(list(measured.as_numpy_iterator()))
    if not len(lengths) or np.ptp(lengths, axis=1).any():  # a batch has one y for each x
        return
    # Batches have one size but for the last, unless their examples were grouped by length.
    counts = np.unique(lengths[:, 0], return_counts=True)[1]
    has_more_lengths = any(None in spec.shape[1:].as_list() for spec in specs)
    if len(counts) <= 2 or counts[-1] > len(lengths) / 2 or has_more_lengths:
        raise InputError(
            "train seems to be in batches already, but `batch_size` decides those. Return single "
            "examples: remove .batch(), or add .unbatch(). If each element is one example, with "
            'a y for each of its steps, make load() return "batched": False.'
        )


def first_labels(stream: Any) -> Any:
    """The y of a stream's first examples. Where its length varies, each step counts as one."""
    specs = stream.element_spec[1]
    labels = stream.map(lambda x, y, *_: y)
    sizes = [spec.shape.num_elements() for spec in leaves(specs)]
    if None not in sizes:
        # Large targets, such as images, are not classes, so one of them is enough.
        count = _SCANNED_EXAMPLES + 1 if max(sizes) <= 1000 else 1
        found = list(labels.take(count).batch(count).as_numpy_iterator())
    else:
        found, values = [], 0
        for y in labels.take(_SCANNED_EXAMPLES).as_numpy_iterator():
            found.append(each(lambda array, spec: as_steps(array, tuple(spec.shape)), y, specs))
            if (values := values + sum(map(np.size, leaves(y)))) > _SCANNED_VALUES:
                break
    if not found:
        raise InputError("a tf.data.Dataset has no examples.")
    return each(lambda *arrays: np.concatenate(arrays), *found)


def as_stream(part: tuple[Any, ...], seed: int | None) -> Any:
    """A part of arrays and their stand-ins, as a stream. With a `seed`, its order is mixed."""
    rows = np.arange(len(leaves(part[1])[0]))
    if seed is not None:  # a stream's own shuffle reaches only so far
        rows = np.random.default_rng(seed).permutation(rows)
    with tf.device("CPU:0"):
        readers = [each(_reader, side) for side in part]
    is_slow = any(isinstance(array, OnDemand) for array in leaves(part[0]))
    return tf.data.Dataset.from_tensor_slices(rows).map(
        lambda row: tuple(each(lambda read: read(row), side) for side in readers),
        num_parallel_calls=tf.data.AUTOTUNE if is_slow else None,
    )


def _reader(array: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function for a graph, which gives the example of `array` at a position."""
    shape = array.shape[1:]
    if isinstance(array, OnDemand):
        return lambda row: tf.ensure_shape(
            tf.numpy_function(array.example, [row], tf.float32, stateful=False), shape
        )
    if not isinstance(array, Uneven):
        return partial(tf.gather, tf.constant(array))
    values, shapes = tf.constant(array.values), tf.constant(array.shapes)
    starts = tf.constant(np.append(0, array.shapes.prod(axis=1).cumsum()))
    return lambda row: tf.ensure_shape(
        tf.reshape(values[starts[row] : starts[row + 1]], shapes[row]), shape
    )


def check_mixed(y: np.ndarray, target: Target) -> None:
    """Refuses a long stream whose first labels, `y`, come in order of class.

    That order would hide classes from `first_labels`, and defeat the shuffle.
    """
    labels = y.argmax(axis=-1) if target.kind == "one_hot" else y
    is_one_label_each = target.kind in ("classes", "one_hot") and labels.size == len(y)
    if len(y) <= _SCANNED_EXAMPLES or not is_one_label_each:
        return
    labels = labels.ravel()
    runs = 1 + np.count_nonzero(labels[1:] != labels[:-1])
    if runs == len(np.unique(labels)) and runs <= len(labels) // 2:
        raise InputError(
            f"train is not mixed: its first {_SCANNED_EXAMPLES:,} examples "
            f"{'all have the same class' if runs == 1 else 'come one class after another'}. "
            "Shuffle its source, such as the list of files, before you make the tf.data.Dataset. "
            'If y is not classes, return "task": "regress".'
        )

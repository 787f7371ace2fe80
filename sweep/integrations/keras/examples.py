"""The arrays given to `fit`, as batches whose order depends only on the seed and the epoch."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from sweep.engine.backends.tensorflow.batches import ArrayBatches, to_device
from sweep.internals.keras import adapt_arrays


def are_dense_arrays(data: Any) -> bool:
    """Whether `data`, which is (x, y, sample_weight), holds only arrays: no data set, generator,
    sparse or ragged tensor, or absent input.
    """
    return all(
        hasattr(leaf, "__array__") and not isinstance(leaf, tf.RaggedTensor)
        for leaf in keras.tree.flatten([part for part in data if part is not None])
    )


class Examples:
    """The batches of `data`, which is (x, y, sample_weight), shuffled if there is a `seed`. The
    other arguments are those of `model.fit`, where `steps` is `steps_per_epoch`.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | None,
        seed: int | None = None,
        steps: int | None = None,
        class_weight: Any = None,
    ) -> None:
        # Keras's own checks and conversions, so that a model sees what `model.fit` would give it.
        arrays, batch_size = adapt_arrays(data, batch_size, steps, class_weight)
        arrays = tf.nest.map_structure(np.asarray, keras.tree.lists_to_tuples(arrays))
        self._tensors, count = to_device(arrays), len(tf.nest.flatten(arrays)[0])
        batch_size = min(batch_size, count)
        self.steps: int = min(steps or count, math.ceil(count / batch_size))
        self.batches = ArrayBatches(self._tensors, batch_size, seed, self.steps)
        # A fixed size where every batch has it, since some layers need one.
        self._size = size = None if count % batch_size else batch_size
        self.batch_spec = tf.nest.map_structure(
            lambda tensor: tf.TensorSpec((size, *tensor.shape[1:]), tensor.dtype), self._tensors
        )

    def first_batch(self) -> Any:
        """The batch that the first epoch starts with."""
        _, rows, start = self.batches.chunk(0, 0, 1).source
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows[start]), self._tensors)

    def as_dataset(self, epoch: int) -> tuple[tf.data.Dataset, keras.callbacks.Callback]:
        """The batches from `epoch` on, for `model.fit`, and a callback that counts the epochs."""

        def rows() -> Iterator[np.ndarray]:
            begun, step = epoch, 0
            while step < self.steps:
                chunk = self.batches.chunk(begun, step, self.steps - step)
                _, table, start = chunk.source
                yield table[start : start + chunk.steps]
                step += chunk.steps

        def gather(row: tf.Tensor) -> Any:
            row = tf.ensure_shape(row, (self._size,))
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, row), self._tensors)

        def note(number: int, logs: Any) -> None:
            nonlocal epoch
            epoch = number

        tables = tf.data.Dataset.from_generator(
            rows, output_signature=tf.TensorSpec((None, None), tf.int32)
        )
        dataset = tables.unbatch().map(tf.autograph.experimental.do_not_convert(gather))
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(self.steps))
        return dataset.prefetch(2), keras.callbacks.LambdaCallback(on_epoch_begin=note)

"""The arrays given to `fit` as tensors, whose batches are gathered inside a graph."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.engine.backends.tensorflow.batches import ArrayBatches, to_device
from sweep.integrations.keras.examples import Examples


class TensorExamples(Examples):
    """The same batches as `Examples`, also as `batches` for the engine's loop."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tensors = to_device(self.arrays)
        self.batches = ArrayBatches(self._tensors, self.batch_size, self.seed, self.steps)
        # A fixed size where every batch has it, since some layers need one.
        self._size = size = None if self.count % self.batch_size else self.batch_size
        self.batch_spec = tf.nest.map_structure(
            lambda tensor: tf.TensorSpec((size, *tensor.shape[1:]), tensor.dtype), self._tensors
        )

    def batch(self, epoch: int, step: int) -> Any:
        return tf.nest.map_structure(tf.constant, super().batch(epoch, step))

    def as_dataset(self, epoch: Callable[[], int]) -> tf.data.Dataset:
        def rows() -> Iterator[np.ndarray]:
            begun, step = epoch(), 0
            while step < self.steps:
                chunk = self.batches.chunk(begun, step, self.steps - step)
                _, table, start = chunk.source
                yield table[start : start + chunk.steps]
                step += chunk.steps

        def gather(row: tf.Tensor) -> Any:
            row = tf.ensure_shape(row, (self._size,))
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, row), self._tensors)

        tables = tf.data.Dataset.from_generator(
            rows, output_signature=tf.TensorSpec((None, None), tf.int32)
        )
        dataset = tables.unbatch().map(tf.autograph.experimental.do_not_convert(gather))
        return dataset.apply(tf.data.experimental.assert_cardinality(self.steps)).prefetch(2)

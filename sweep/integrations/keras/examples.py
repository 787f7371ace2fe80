"""The arrays given to `fit`, as batches whose order depends only on the seed and the epoch."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.trainers.data_adapters import array_slicing
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter

from sweep.engine.backends.tensorflow.batches import ArrayBatches, as_tensors


def are_dense_arrays(data: Any) -> bool:
    """False for data sets, generators, sparse or ragged tensors and absent inputs."""
    return all(
        hasattr(leaf, "__array__") and not isinstance(leaf, tf.RaggedTensor)
        for leaf in keras.tree.flatten([part for part in data if part is not None])
    )


class Examples:
    """`data` is (x, y, sample_weight). No seed means no shuffle."""

    def __init__(
        self,
        data: Any,
        batch_size: int | None,
        seed: int | None = None,
        steps: int | None = None,
        class_weight: Any = None,
    ) -> None:
        # Keras's own checks and conversions, so that a model sees what `model.fit` would give it.
        adapter = ArrayDataAdapter(*data, batch_size, steps, class_weight=class_weight)
        arrays = array_slicing.convert_to_sliceable(adapter._inputs, target_backend="tensorflow")
        self._tensors = as_tensors(
            tf.nest.map_structure(np.asarray, keras.tree.lists_to_tuples(arrays))
        )
        self.steps: int = min(steps or adapter.num_batches, adapter.num_batches)
        self.batches = ArrayBatches(self._tensors, adapter.batch_size, seed, self.steps)
        # A fixed size where every batch has it, since some layers need one.
        size = None if adapter.has_partial_batch else adapter.batch_size
        if adapter.num_batches == 1:
            size = size or adapter.partial_batch_size
        self._size = size
        self.batch_spec = tf.nest.map_structure(
            lambda tensor: tf.TensorSpec((size, *tensor.shape[1:]), tensor.dtype), self._tensors
        )

    def as_dataset(self, epoch: int) -> tuple[tf.data.Dataset, keras.callbacks.Callback]:
        """The same batches for `model.fit`, and the callback that tells them which epoch it is."""

        def rows() -> Iterator[np.ndarray]:
            begun, step = epoch, 0
            while step < self.steps:
                piece = self.batches.piece(begun, step, self.steps - step)
                _, table, start = piece.source
                yield table[start : start + piece.steps]
                step += piece.steps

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

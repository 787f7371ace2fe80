"""Batches inside a graph: of arrays, and of a tf.data.Dataset."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.data.arrays import aligned
from sweep.data.splits import is_stream
from sweep.engine import batches
from sweep.engine.backends.tensorflow.operations import specs_of
from sweep.engine.batches import Batches, Chunk, Padded, Seed
from sweep.errors import InputError
from sweep.internals.tensorflow import own_seeds

_GPU_DATA_BYTES = 2 * 2**30  # more than this stays in main memory
_SHUFFLE_EXAMPLES, _SHUFFLE_BYTES = 10_000, 64 * 2**20

# (state, batch, steps taken so far in this chunk) -> state
Body = Callable[[Any, Any, tf.Tensor], Any]


def to_device(arrays: Any) -> Any:
    """Arrays as tensors, which share their memory or lie on the GPU if there is one and they fit. A
    stream stays as it is.
    """
    if is_stream(arrays):
        return arrays
    size = sum(array.nbytes for array in tf.nest.flatten(arrays))
    to_gpu = size <= _GPU_DATA_BYTES and tf.config.list_logical_devices("GPU")

    def convert(array: np.ndarray) -> tf.Tensor:
        if array.dtype.kind not in "iuf":
            return tf.constant(array)
        tensor = tf.experimental.dlpack.from_dlpack(aligned(array, array.dtype).__dlpack__())
        with tf.device("GPU:0" if to_gpu else "CPU:0"):
            # A GPU cannot gather uint8. bfloat16 holds it exactly, and no array has that type.
            return (
                tf.cast(tensor, tf.bfloat16)
                if to_gpu and array.dtype == np.uint8
                else tf.identity(tensor)
            )

    return tf.nest.map_structure(convert, arrays)


def first_examples(examples: Any, count: int) -> Any:
    """A batch of the first `count` examples of arrays or a stream."""
    if is_stream(examples):
        return next(iter(_batched(examples.take(count), count)))
    return tf.nest.map_structure(lambda array: tf.constant(array[:count]), examples)


def has_one_shape(examples: Any) -> bool:
    """Whether all `examples` have the same shape. Batches of any others are padded with zeros."""
    specs = tf.nest.flatten(examples.element_spec) if is_stream(examples) else []
    return all(spec.shape.is_fully_defined() for spec in specs)


def _batched(stream: Any, size: int) -> Any:
    if has_one_shape(stream):
        return stream.batch(size)

    def steps(y: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
        varying = [axis + 1 for axis, length in enumerate(spec.shape) if length is None]
        return tf.ones([tf.shape(y)[axis] for axis in range(max(varying, default=0))], tf.bool)

    if not has_one_shape(stream.map(lambda x, y, *_: y)):
        specs = stream.element_spec[1]
        stream = stream.map(
            lambda *each: Padded(each, tf.nest.map_structure(steps, each[1], specs))
        )
    return stream.padded_batch(size)


class ArrayBatches(batches.ArrayBatches):
    """Batches of tensors in memory, which a Loop gathers inside its graph with `repeat`."""

    def signature(self) -> Any:
        """The specs of a chunk's source."""
        return (
            specs_of(self.tensors),
            tf.TensorSpec((None, None), tf.int32),
            tf.TensorSpec((), tf.int32),
        )

    def repeat(self, body: Body, state: Any, source: Any, steps: tf.Tensor) -> tuple[Any, Any]:
        """Traces a loop of `body` over a chunk, which gives the steps done and the last state."""
        tensors, rows, start = source

        def gather(tensor: tf.Tensor, original: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
            with tf.device(original.device):  # or the whole data set would travel to the GPU
                batch = tf.gather(tensor, row)
                return tf.cast(batch, tf.uint8) if batch.dtype == tf.bfloat16 else batch

        def step(done: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
            row = tf.gather(rows, start + done)
            batch = tf.nest.map_structure(lambda t, o: gather(t, o, row), tensors, self.tensors)
            return done + 1, body(state, batch, done)

        return tf.while_loop(lambda done, _: done < steps, step, (0, state), parallel_iterations=1)


class StreamBatches:
    """Batches of a tf.data.Dataset of examples, read as they are needed. Running out ends the
    epoch. The arguments and methods are those of ArrayBatches.
    """

    def __init__(
        self, dataset: Any, batch_size: int, seed: int | None = None, steps: int | None = None
    ) -> None:
        self._dataset, self._batch_size, self._seed, self.steps = dataset, batch_size, seed, steps
        self._iterator: Any = None
        self.position = [0, 0]  # the pass, and the batches taken from it

    def first(self, count: int = 1) -> Batches:
        examples = first_examples(self._dataset, count * self._batch_size)
        return StreamBatches(tf.data.Dataset.from_tensor_slices(examples), self._batch_size)

    def signature(self) -> Any:
        return tf.data.IteratorSpec(_batched(self._dataset, self._batch_size).element_spec)

    def chunk(self, epoch: int, step: int, most: int) -> Chunk:
        if self._iterator is None:
            rest = _batched(self._shuffled(), self._batch_size).skip(self.position[1])
            self._iterator = iter(rest.prefetch(2))
        return Chunk(self._iterator, most)

    def repeat(self, body: Body, state: Any, source: Any, steps: tf.Tensor) -> tuple[Any, Any]:
        def step(done: tf.Tensor, state: Any, _: tf.Tensor) -> Any:
            batch = source.get_next_as_optional()
            more = batch.has_value()
            state = tf.cond(more, lambda: body(state, batch.get_value(), done), lambda: state)
            return done + tf.cast(more, tf.int32), state, more

        return tf.while_loop(
            lambda done, _, more: (done < steps) & more,
            step,
            (0, state, True),
            parallel_iterations=1,
        )[:2]

    def advance(self, epoch_steps: int, done: int, asked: int) -> bool:
        number, taken = self.position[0], self.position[1] + done
        if done == asked:
            self.position = [number, taken]
            return epoch_steps != self.steps
        if not taken:
            raise InputError(
                "a tf.data.Dataset gave no examples. If it reads from a generator, make it start "
                "again each time it is called.",
                ("data",),
            )
        self.position, self._iterator = [number + 1, 0], None
        return epoch_steps == 0  # the last epoch took exactly what was left

    def _shuffled(self) -> Any:
        if self._seed is None:
            return self._dataset
        specs = tf.nest.flatten(self._dataset.element_spec)
        size = sum((spec.shape.num_elements() or 1) * spec.dtype.size for spec in specs)
        if not has_one_shape(self._dataset):
            sample = tf.nest.flatten(first_examples(self._dataset, self._batch_size))
            size = max(sum(tf.size(part[0]).numpy() * part.dtype.size for part in sample), 1)
        buffer = min(_SHUFFLE_EXAMPLES, max(_SHUFFLE_BYTES // size, self._batch_size))
        seed = int(np.random.default_rng([self._seed, self.position[0]]).integers(1, 2**31))
        with own_seeds(self._seed):  # the order depends on the global seed too
            return self._dataset.shuffle(buffer, seed, reshuffle_each_iteration=False)


def batches_of(
    examples: Any, batch_size: int, seed: Seed = None, steps: int | None = None
) -> Batches:
    """The batches of `examples`, which `to_device` gave. ArrayBatches explains the rest."""
    kind: Any = StreamBatches if is_stream(examples) else ArrayBatches
    return kind(examples, batch_size, seed, steps)

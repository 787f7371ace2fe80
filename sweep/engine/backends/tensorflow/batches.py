"""An epoch's batches, in an order that depends only on the seed and the place in training.

A Loop asks for a `chunk` of batches, takes steps over it inside the graph with `repeat`, and then
says how far it came with `advance`. Arrays and streams have the same methods.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep.data.arrays import aligned
from sweep.data.splits import is_stream
from sweep.engine.backends.tensorflow.operations import specs_of
from sweep.errors import InputError
from sweep.internals.tensorflow import own_seeds

_GPU_DATA_BYTES = 2 * 2**30  # more than this stays in main memory
_SHUFFLE_EXAMPLES, _SHUFFLE_BYTES = 10_000, 64 * 2**20

# (state, batch, steps taken so far in this chunk) -> state
Body = Callable[[Any, Any, tf.Tensor], Any]


class Chunk(NamedTuple):
    """Batches for one call of a Loop: `repeat` takes up to `steps` of them from `source`."""

    source: Any
    steps: int
    short: bool = False  # it is the smaller batch that ends a pass


class Padded(NamedTuple):
    """A batch whose y varies in length."""

    parts: Any
    real: Any  # like y, and false where it is only padding


def batch_order(size: int, seed: int | None, number: int) -> np.ndarray:
    """The order of `size` examples in the pass with this `number`, from 0. No seed, no shuffle."""
    order = np.arange(size, dtype=np.int32)
    return order if seed is None else np.random.default_rng([seed, number]).permutation(order)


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
            return tf.identity(tensor)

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


def unpacked(raw: Any) -> tuple[Any, Any, Any, Any]:
    """The x, y, weights and `Padded.real` of a batch. Either of the last two may be None."""
    parts, real = raw if isinstance(raw, Padded) else (raw, None)
    return parts[0], parts[1], parts[2] if parts[2:] else None, real


def is_endless(examples: Any) -> bool:
    """Whether `examples` is a stream that repeats for ever."""
    return is_stream(examples) and bool(examples.cardinality() == tf.data.INFINITE_CARDINALITY)


def batch_size(batch: Any) -> tf.Tensor:
    """The number of examples in a batch, or in its input, as a float."""
    return tf.cast(tf.shape(tf.nest.flatten(batch)[0])[0], tf.float32)


class ArrayBatches:
    """Batches of any structure of `tensors` in memory, shuffled if there is a `seed`. With `steps`,
    an epoch has that many batches, and goes on where the last one ended.
    """

    def __init__(
        self, tensors: Any, batch_size: int, seed: int | None = None, steps: int | None = None
    ) -> None:
        self._tensors, self._seed = tensors, seed
        self._size = int(tf.nest.flatten(tensors)[0].shape[0])
        self._batch_size = min(batch_size, self._size)
        self._pass_steps = -(-self._size // self._batch_size)
        self._pass: tuple[int, list[np.ndarray]] = (-1, [])
        self.steps: int | None = steps or self._pass_steps
        self.position: list[int] = []  # nothing to remember: the epoch and step say it all

    def first(self, count: int = 1) -> "Batches":
        """An epoch of only the first `count` batches, which are the same each time."""
        steps = min(count, self._pass_steps)
        return ArrayBatches(self._tensors, self._batch_size, self._seed, steps)

    def signature(self) -> Any:
        """The specs of a chunk's source."""
        return (
            specs_of(self._tensors),
            tf.TensorSpec((None, None), tf.int32),
            tf.TensorSpec((), tf.int32),
        )

    def chunk(self, epoch: int, step: int, most: int) -> Chunk:
        """Up to `most` batches, from this `step` of the epoch that follows `epoch` whole ones."""
        assert self.steps
        number, start = divmod(epoch * self.steps + step, self._pass_steps)
        whole = self._size // self._batch_size
        if self._pass[0] != number:
            order = batch_order(self._size, self._seed, number)
            rows, rest = np.split(order, [whole * self._batch_size])
            self._pass = (number, [rows.reshape(whole, -1), rest[None]])
        if start == whole:
            return Chunk((self._tensors, self._pass[1][1], np.int32(0)), 1, short=True)
        return Chunk((self._tensors, self._pass[1][0], np.int32(start)), min(most, whole - start))

    def repeat(self, body: Body, state: Any, source: Any, steps: tf.Tensor) -> tuple[Any, Any]:
        """Traces a loop of `body` over a chunk, which gives the steps done and the last state."""
        tensors, rows, start = source

        def gather(tensor: tf.Tensor, original: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
            with tf.device(original.device):  # or the whole data set would travel to the GPU
                return tf.gather(tensor, row)

        def step(done: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
            row = tf.gather(rows, start + done)
            batch = tf.nest.map_structure(lambda t, o: gather(t, o, row), tensors, self._tensors)
            return done + 1, body(state, batch, done)

        return tf.while_loop(lambda done, _: done < steps, step, (0, state), parallel_iterations=1)

    def advance(self, epoch_steps: int, done: int, asked: int) -> bool:
        """Notes that `done` of a chunk's `asked` steps were taken, which makes `epoch_steps` in
        this epoch, and says whether the epoch has more.
        """
        return epoch_steps != self.steps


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

    def first(self, count: int = 1) -> "Batches":
        examples = first_examples(self._dataset, count * self._batch_size)
        return StreamBatches(tf.data.Dataset.from_tensor_slices(examples), self._batch_size)

    def signature(self) -> Any:
        return tf.data.IteratorSpec(_batched(self._dataset, self._batch_size).element_spec)

    def chunk(self, epoch: int, step: int, most: int) -> Chunk:
        if self._iterator is None:
            batches = _batched(self._shuffled(), self._batch_size).skip(self.position[1])
            self._iterator = iter(batches.prefetch(2))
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


Batches = ArrayBatches | StreamBatches


def batches_of(
    examples: Any, batch_size: int, seed: int | None = None, steps: int | None = None
) -> Batches:
    """The batches of `examples`, which `to_device` gave. ArrayBatches explains the rest."""
    kind = StreamBatches if is_stream(examples) else ArrayBatches
    return kind(examples, batch_size, seed, steps)

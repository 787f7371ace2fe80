"""An epoch's batches, in an order that depends only on the seed and the place in training.

A Loop asks for a `piece`, which is a chunk of batches as tensors, and `repeat` takes steps over
it inside the graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep.data.arrays import aligned
from sweep.data.splits import is_stream
from sweep.errors import InputError

_GPU_DATA_BYTES = 2 * 2**30  # more than this stays in main memory
_SHUFFLE_EXAMPLES, _SHUFFLE_BYTES = 10_000, 64 * 2**20

# (state, batch, steps taken so far in this piece) -> state
Body = Callable[[Any, Any, tf.Tensor], Any]


class Piece(NamedTuple):
    source: Any
    steps: int
    short: bool = False  # it is the smaller batch that ends a pass


def batch_order(size: int, seed: int | None, number: int) -> np.ndarray:
    """The examples' order in the pass with this number, from 0. No seed means no shuffle."""
    order = np.arange(size, dtype=np.int32)
    return order if seed is None else np.random.default_rng([seed, number]).permutation(order)


def as_tensors(arrays: Any) -> Any:
    """Tensors that share the arrays' memory, or lie on the GPU if there is one and they fit."""
    size = sum(array.nbytes for array in tf.nest.flatten(arrays))
    to_gpu = size <= _GPU_DATA_BYTES and tf.config.list_logical_devices("GPU")

    def convert(array: np.ndarray) -> tf.Tensor:
        if array.dtype.kind not in "iuf":
            return tf.constant(array)
        tensor = tf.experimental.dlpack.from_dlpack(aligned(array, array.dtype).__dlpack__())
        with tf.device("GPU:0" if to_gpu else "CPU:0"):
            return tf.identity(tensor)

    return tf.nest.map_structure(convert, arrays)


class ArrayBatches:
    """Any structure of tensors in memory. With `steps`, each epoch goes on where the last ended."""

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

    def signature(self) -> Any:
        data = tf.nest.map_structure(lambda t: tf.TensorSpec(t.shape, t.dtype), self._tensors)
        return data, tf.TensorSpec((None, None), tf.int32), tf.TensorSpec((), tf.int32)

    def piece(self, epoch: int, step: int, most: int) -> Piece:
        assert self.steps
        number, start = divmod(epoch * self.steps + step, self._pass_steps)
        whole = self._size // self._batch_size
        if self._pass[0] != number:
            order = batch_order(self._size, self._seed, number)
            rows, rest = np.split(order, [whole * self._batch_size])
            self._pass = (number, [rows.reshape(whole, -1), rest[None]])
        if start == whole:
            return Piece((self._tensors, self._pass[1][1], np.int32(0)), 1, short=True)
        return Piece((self._tensors, self._pass[1][0], np.int32(start)), min(most, whole - start))

    def repeat(self, body: Body, state: Any, source: Any, steps: tf.Tensor) -> tuple[Any, Any]:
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
        """Takes note of steps done, and says whether the epoch has more."""
        return epoch_steps != self.steps


class StreamBatches:
    """A tf.data.Dataset of examples, read as it is needed. Running out ends the epoch."""

    def __init__(
        self, dataset: Any, batch_size: int, seed: int | None = None, steps: int | None = None
    ) -> None:
        self._dataset, self._batch_size, self._seed, self.steps = dataset, batch_size, seed, steps
        self._iterator: Any = None
        self.position = [0, 0]  # the pass, and the batches taken from it

    def signature(self) -> Any:
        return tf.data.IteratorSpec(self._dataset.batch(self._batch_size).element_spec)

    def piece(self, epoch: int, step: int, most: int) -> Piece:
        if self._iterator is None:
            batches = self._shuffled().batch(self._batch_size).skip(self.position[1])
            self._iterator = iter(batches.prefetch(2))
        return Piece(self._iterator, most)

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
        buffer = min(_SHUFFLE_EXAMPLES, max(_SHUFFLE_BYTES // size, self._batch_size))
        seed = int(np.random.default_rng([self._seed, self.position[0]]).integers(1, 2**31))
        return self._dataset.shuffle(buffer, seed, reshuffle_each_iteration=False)


Batches = ArrayBatches | StreamBatches


def batches_of(
    examples: Any, batch_size: int, seed: int | None = None, steps: int | None = None
) -> Batches:
    kind = StreamBatches if is_stream(examples) else ArrayBatches
    return kind(examples, batch_size, seed, steps)

"""An epoch's batches, in an order that depends only on the seed and the place in training.

A Loop asks for a `chunk` of batches, takes steps over it, and then says how far it came with
`advance`. A backend's streams have the same methods as arrays. This imports no framework.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sweep.data.arrays import leaves
from sweep.data.splits import is_stream

Seed = int | tuple[int, ...] | None  # one for each trial, where a stack's trials have their own


class Chunk(NamedTuple):
    """Batches for one call of a Loop, which takes up to `steps` of them from `source`."""

    source: Any
    steps: int
    short: bool = False  # it is the smaller batch that ends a pass


class Padded(NamedTuple):
    """A batch whose y varies in length."""

    parts: Any
    real: Any  # like y, and false where it is only padding


class Batches(Protocol):
    """The batches of arrays or of a stream. ArrayBatches explains the methods."""

    steps: int | None
    position: list[int]

    def first(self, count: int = 1) -> "Batches": ...

    def chunk(self, epoch: int, step: int, most: int) -> Chunk: ...

    def advance(self, epoch_steps: int, done: int, asked: int) -> bool: ...


def batch_order(size: int, seed: int | None, number: int) -> np.ndarray:
    """The order of `size` examples in the pass with this `number`, from 0. No seed, no shuffle."""
    order = np.arange(size, dtype=np.int32)
    return order if seed is None else np.random.default_rng([seed, number]).permutation(order)


class ArrayBatches:
    """Batches of any structure of `tensors` in memory, shuffled if there is a `seed`. With `steps`,
    an epoch has that many batches, and goes on where the last one ended.

    A chunk's source is the tensors, a table with the rows of each batch, and its first line.
    """

    def __init__(
        self, tensors: Any, batch_size: int, seed: Seed = None, steps: int | None = None
    ) -> None:
        self.tensors, self._seed = tensors, seed
        while isinstance(tensors, Mapping | tuple | list):
            tensors = leaves(tensors)[0] if isinstance(tensors, Mapping) else tensors[0]
        self._size = int(tensors.shape[0])
        self._batch_size = min(batch_size, self._size)
        self._pass_steps = -(-self._size // self._batch_size)
        self._pass: tuple[int, list[np.ndarray]] = (-1, [])
        self.steps: int | None = steps or self._pass_steps
        self.position: list[int] = []  # nothing to remember: the epoch and step say it all

    def first(self, count: int = 1) -> Self:
        """An epoch of only the first `count` batches, which are the same each time."""
        return type(self)(self.tensors, self._batch_size, self._seed, min(count, self._pass_steps))

    def chunk(self, epoch: int, step: int, most: int) -> Chunk:
        """Up to `most` batches, from this `step` of the epoch that follows `epoch` whole ones."""
        assert self.steps
        number, start = divmod(epoch * self.steps + step, self._pass_steps)
        whole = self._size // self._batch_size
        if self._pass[0] != number:
            self._pass = (number, self._tables(number, whole))
        if start == whole:
            return Chunk((self.tensors, self._pass[1][1], np.int32(0)), 1, short=True)
        return Chunk((self.tensors, self._pass[1][0], np.int32(start)), min(most, whole - start))

    def advance(self, epoch_steps: int, done: int, asked: int) -> bool:
        """Notes that `done` of a chunk's `asked` steps were taken, which makes `epoch_steps` in
        this epoch, and says whether the epoch has more.
        """
        return epoch_steps != self.steps

    def _tables(self, number: int, whole: int) -> list[np.ndarray]:
        """The rows of a pass's whole batches and of its short one, as steps (x trials) x rows."""

        def tables(seed: int | None) -> list[np.ndarray]:
            rows, rest = np.split(batch_order(self._size, seed, number), [whole * self._batch_size])
            return [rows.reshape(whole, -1), rest[None]]

        if not isinstance(self._seed, tuple):
            return tables(self._seed)
        of_seed = {seed: tables(seed) for seed in set(self._seed)}
        return [np.stack([of_seed[seed][part] for seed in self._seed], 1) for part in (0, 1)]


def unpacked(raw: Any) -> tuple[Any, Any, Any, Any]:
    """The x, y, weights and `Padded.real` of a batch. Either of the last two may be None."""
    parts, real = raw if isinstance(raw, Padded) else (raw, None)
    return parts[0], parts[1], parts[2] if parts[2:] else None, real


def is_endless(examples: Any) -> bool:
    """Whether `examples` is a stream that repeats for ever."""
    return is_stream(examples) and bool(examples.cardinality() == -1)

"""The arrays given to `fit`, as batches whose order depends only on the seed and the epoch."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from sweep.engine.batches import batch_order
from sweep.internals.keras import adapt_arrays


def are_dense_arrays(data: Any) -> bool:
    """Whether `data`, which is (x, y, sample_weight), holds only arrays: no data set, generator,
    sparse or ragged tensor, or absent input.
    """
    return all(
        hasattr(leaf, "__array__") and not hasattr(type(leaf), "row_splits")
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
        self.arrays = keras.tree.map_structure(_as_array, keras.tree.lists_to_tuples(arrays))
        self.seed, self.count = seed, len(keras.tree.flatten(self.arrays)[0])
        self.batch_size = min(batch_size, self.count)
        self._pass_steps = math.ceil(self.count / self.batch_size)
        self.steps: int = min(steps or self.count, self._pass_steps)
        self._pass: tuple[int, np.ndarray] = (-1, np.empty(0))

    def batch(self, epoch: int, step: int) -> Any:
        """The batch at this `step` of the epoch that follows `epoch` whole ones."""
        number, index = divmod(epoch * self.steps + step, self._pass_steps)
        if self._pass[0] != number:
            self._pass = (number, batch_order(self.count, self.seed, number))
        rows = self._pass[1][index * self.batch_size :][: self.batch_size]
        return keras.tree.map_structure(lambda array: array[rows], self.arrays)

    def as_dataset(self, epoch: Callable[[], int]) -> Any:
        """The batches for `model.fit`. `epoch` says how many epochs it has done."""
        return _Batches(self, epoch)


def _as_array(given: Any) -> np.ndarray:
    # A tensor of PyTorch's may be on a GPU, where NumPy cannot read it.
    return keras.ops.convert_to_numpy(given) if keras.ops.is_tensor(given) else np.asarray(given)


class _Batches(keras.utils.PyDataset):
    def __init__(self, examples: Examples, epoch: Callable[[], int]) -> None:
        super().__init__()
        self._examples, self._epoch = examples, epoch

    def __len__(self) -> int:
        return self._examples.steps

    def __getitem__(self, step: int) -> Any:
        return self._examples.batch(self._epoch(), step)

"""One trial on several devices: each takes a slice of every batch, and the gradients are summed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from sweep.trainers.engine.network import Network, State, batch_size
from sweep.trainers.engine.variables import RANDOM

# (state, x, y, the slice's share of the batch) -> (gradients, changes to the state)
Differentiate = Callable[..., tuple[State, State]]


class Replicas:
    def __init__(self, network: Network, devices: Sequence[str]) -> None:
        self._network, self._count = network, len(devices)
        self._strategy = tf.distribute.MirroredStrategy(
            list(devices), cross_device_ops=tf.distribute.ReductionToOneDevice()
        )

    def split(self, function: Differentiate, state: State, x: Any, y: Any) -> tuple[State, State]:
        """What `function` would return for the whole batch."""
        size = tf.shape(tf.nest.flatten(x)[0])[0]
        return tf.cond(
            size >= self._count,
            lambda: self._in_slices(function, state, x, y, size),
            lambda: function(state, x, y),
        )

    def _in_slices(
        self, function: Differentiate, state: State, x: Any, y: Any, size: tf.Tensor
    ) -> tuple[State, State]:
        def slice_for(context: tf.distribute.experimental.ValueContext) -> Any:
            index = context.replica_id_in_sync_group
            start, stop = size * index // self._count, size * (index + 1) // self._count
            return index, tf.nest.map_structure(lambda tensor: tensor[start:stop], (x, y))

        @tf.autograph.experimental.do_not_convert
        def differentiate(index: int, batch: Any) -> tuple[State, State]:
            return function(_reseeded(state, index), *batch, batch_size(batch) / batch_size(x))

        slices = self._strategy.experimental_distribute_values_from_function(slice_for)
        with self._shared_statistics():
            results = self._strategy.run(differentiate, slices)
        gradients, changes = zip(*self._strategy.experimental_local_results(results), strict=True)
        sums = {
            name: state[name] + tf.add_n([change[name] - state[name] for change in changes])
            for name in self._network.sums
            if name in changes[0]
        }
        total = {name: tf.add_n([part[name] for part in gradients]) for name in gradients[0]}
        return total, changes[0] | sums

    @contextmanager
    def _shared_statistics(self) -> Iterator[None]:
        """Batch normalization looks at the whole batch, as it would on one device."""
        layers = [
            layer
            for layer in self._network.model._flatten_layers()
            if isinstance(layer, keras.layers.BatchNormalization) and not layer.synchronized
        ]
        for layer in layers:
            layer.synchronized = True
        try:
            yield
        finally:
            for layer in layers:
                layer.synchronized = False


def _reseeded(state: State, index: int) -> State:
    """Without this, every slice would get the same dropout mask."""
    return state | {
        name: value + tf.constant([index, 0], value.dtype)
        for name, value in state.items()
        if name.startswith(RANDOM) and value.shape == (2,)
    }

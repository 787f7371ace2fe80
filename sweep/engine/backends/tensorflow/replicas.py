"""One trial on several devices: each takes a slice of every batch, and the gradients are summed."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from sweep.engine.backends.tensorflow.operations import FIRST_ROW, batch_size
from sweep.internals.keras import keeping_losses, layers_of, overridden

Tensors = dict[str, Any]
Results = tuple[Tensors, Tensors]  # gradients, if there are any, and changes to the state
Differentiate = Callable[..., Results]  # of the state, a batch and the slice's share of the batch


class _Unscaled(tf.distribute.MirroredStrategy):
    """A strategy that hides its number of devices, by which Keras would divide some losses. Slices
    differ in size, so each is weighed by its share of the batch instead.
    """

    num_replicas_in_sync = 1


class Replicas:
    """Runs the steps of `model` on the named `devices`. Its state has these `sums`, and `noise`
    names the seeds of its random layers other than Dropout.
    """

    def __init__(
        self, model: keras.Model, sums: list[str], noise: list[str], devices: Sequence[str]
    ) -> None:
        self._model, self._sums, self._noise, self._count = model, sums, noise, len(devices)
        self._strategy = _Unscaled(
            list(devices), cross_device_ops=tf.distribute.ReductionToOneDevice()
        )

    def split(self, function: Differentiate, state: Tensors, batch: Any) -> Results:
        """What `function` would return for the whole `batch`, computed in slices."""
        size = tf.shape(tf.nest.flatten(batch)[0])[0]
        return tf.cond(
            size >= self._count,
            lambda: self._in_slices(function, state, batch, size),
            lambda: function(state, batch),
        )

    def _in_slices(
        self, function: Differentiate, state: Tensors, whole: Any, size: tf.Tensor
    ) -> Results:
        def slice_for(context: tf.distribute.experimental.ValueContext) -> Any:
            index = context.replica_id_in_sync_group
            start, stop = size * index // self._count, size * (index + 1) // self._count
            return index, start, stop

        @tf.autograph.experimental.do_not_convert
        def differentiate(index: int, start: tf.Tensor, stop: tf.Tensor) -> Results:
            batch = tf.nest.map_structure(lambda t: t if t is None else t[start:stop], whole)
            FIRST_ROW.set(start)
            share = batch_size(batch) / batch_size(whole)
            return function(self._reseeded(state, index), batch, share)

        slices = self._strategy.experimental_distribute_values_from_function(slice_for)
        model = self._model
        normalizers = layers_of(model, keras.layers.BatchNormalization)
        # Statistics are those of the whole batch. The devices' traces take turns at each such
        # layer, so one must not clear the losses that another has added so far.
        with overridden(normalizers, "synchronized", lambda _: True), keeping_losses(model):
            results = self._strategy.run(differentiate, slices)
        gradients, changes = zip(*self._strategy.experimental_local_results(results), strict=True)
        sums = {
            name: state[name] + tf.add_n([change[name] - state[name] for change in changes])
            for name in self._sums
            if name in changes[0]
        }
        total = {name: tf.add_n([part[name] for part in gradients]) for name in gradients[0]}
        return total, changes[0] | sums

    def _reseeded(self, state: Tensors, index: int) -> Tensors:
        """The `state` with its random seeds moved by `index`, so that each slice has its own noise.

        Dropout's seeds stay as they are, since its masks go by the row.
        """
        return state | {
            name: state[name] + tf.constant([index, 0], state[name].dtype)
            for name in self._noise
            if state[name].shape == (2,)
        }

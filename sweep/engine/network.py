"""A Keras model as a pure function: from its state and a batch to a loss and the next state.

The state is a dict of tensors under their names in a checkpoint. Beside the model's variables it
holds `totals/`, the epoch's sums of the loss and the other means.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.engine.backends.tensorflow.dropout import dropout_layers
from sweep.engine.heads import KEY, Head, check_softmax, find_heads, pair_up
from sweep.engine.variables import METRICS, model_variables, values_of
from sweep.errors import InputError
from sweep.store.weights import WEIGHTS, Arrays

TOTALS = "totals/"
EXAMPLES = TOTALS + "examples"
_SAMPLE = 2

Tensors = dict[str, tf.Tensor]
Shape = tuple[int | None, ...]


class Network:
    def __init__(self, model: keras.Model, data: Data) -> None:
        _check_trainable(model)
        self.model = model
        self.has_own_loss = getattr(model, "loss", None) is not None or _overrides(
            model, "compute_loss"
        )
        # A subclassed model, and the losses and metrics of any model, are built by their first use.
        self.sample = _sample(data.train)
        x, y = self.prepare(self.sample)
        outputs = model(x, training=False)
        check_softmax(model, outputs)
        self._output_sizes = {size for part in tf.nest.flatten(outputs) for size in part.shape[1:]}
        if self.has_own_loss:
            self._own_loss(x, y, outputs, training=False)
        stated = model.compute_metrics(x, y, outputs) if model.compiled else {}
        stated = stated or model.get_metrics_result()
        model.reset_metrics()

        # Keras weighs the loss of each output by batch and not by example, so we sum these.
        self._parts = [
            metric
            for metric in model.metrics
            if type(metric) is keras.metrics.Mean and metric.name.endswith("_loss")
        ]
        parts = [metric.name for metric in self._parts]
        self._stated = [name for name in stated if name not in ("loss", *parts)]
        self.heads = self._find_heads(data, y, outputs)
        means = ["loss", *parts, *self._judge(y, outputs)[1]]
        self._means = [name for name in dict.fromkeys(means) if name not in self._stated]
        self.metric_names = self._means + self._stated

        self.dropouts = dropout_layers(model)
        self.dropout_rates = np.array([layer.rate for layer in self.dropouts], np.float64)
        self.variables = model_variables(model)
        self.weights = {n: v for n, v in self.variables.items() if n.startswith(WEIGHTS)}
        trained = set(map(id, model.trainable_weights))
        self.trainable = [name for name, weight in self.weights.items() if id(weight) in trained]
        self.kernels = [n for n in self.trainable if self.weights[n].name.endswith("kernel")]
        self.parameters = int(model.count_params())
        self.totals = totals = (EXAMPLES, *(TOTALS + name for name in self._means))
        self.initial = values_of(self.variables) | dict.fromkeys(totals, np.zeros((), np.float32))
        self.sums = [name for name in self.initial if name.startswith((TOTALS, METRICS))]

    def shapes(self, loose: bool = False) -> tuple[Shape, ...]:
        """Those of `initial`. Where they are `loose`, weights keep only the outputs' sizes."""
        return tuple(
            tuple(size if size in self._output_sizes else None for size in array.shape)
            if loose and name in self.weights
            else array.shape
            for name, array in self.initial.items()
        )

    def prepare(self, batch: Any, seed: tf.Tensor | None = None) -> tuple[Any, Any]:
        """The input and target of a batch. Only training batches have a `seed`."""
        x, y = batch
        if seed is not None and hasattr(self.model, "augment"):
            x, y = self.model.augment(x, y, seed)
        return x, self.model.targets(x, y) if hasattr(self.model, "targets") else y

    def measure(self, state: Tensors, x: Any, y: Any, training: bool) -> tuple[tf.Tensor, Tensors]:
        """The loss, and whatever in the state this batch changes."""
        with self._scope(state) as scope:
            for part in self._parts:
                part.reset_state()
            outputs = self.model(x, training=training)
            losses, means = self._judge(y, outputs)
            if self.has_own_loss:
                losses = [self._own_loss(x, y, outputs, training)]
            else:
                losses += [tf.reduce_sum(extra) for extra in self.model.losses]
            loss = tf.add_n([tf.cast(part, tf.float32) for part in losses])
            if self._stated and self.model.compiled:
                self.model.compute_metrics(x, y, outputs)
            means |= {part.name: part.result() for part in self._parts} | {"loss": loss}
        current = {name: scope.get_current_value(v) for name, v in self.variables.items()}
        changes = {name: value for name, value in current.items() if value is not state[name]}
        examples = batch_size(x)
        changes[EXAMPLES] = state[EXAMPLES] + examples
        for name in self._means:
            changes[TOTALS + name] = state[TOTALS + name] + examples * means[name]
        return loss, changes

    def results(self, arrays: Arrays) -> dict[str, float]:
        """The metrics of one trial, from its sums."""
        examples = float(arrays[EXAMPLES])
        results = {name: float(arrays[TOTALS + name]) / examples for name in self._means}
        if self._stated:
            sums = [tf.constant(arrays[name]) for name in self.sums if name.startswith(METRICS)]
            values = self._stated_results(*sums)
            results |= {name: float(np.mean(values[name])) for name in self._stated}
        return results

    @cached_property
    def _stated_results(self) -> Callable[..., dict[str, tf.Tensor]]:
        names = [name for name in self.sums if name.startswith(METRICS)]

        def results(*sums: tf.Tensor) -> dict[str, tf.Tensor]:
            with self._scope(dict(zip(names, sums, strict=True))):
                return self.model.get_metrics_result()

        specs = [tf.TensorSpec(self.initial[n].shape, self.initial[n].dtype) for n in names]
        return tf.function(results, autograph=False).get_concrete_function(*specs)

    def _scope(self, state: Tensors) -> keras.StatelessScope:
        scope = keras.StatelessScope(collect_losses=True)
        for name in self.variables.keys() & state.keys():
            scope.add_update((self.variables[name], state[name]))  # unlike a mapping, of any shape
        return scope

    def _own_loss(self, x: Any, y: Any, outputs: Any, training: bool) -> tf.Tensor:
        # As `fit` does: this allows for an override that takes no `training`.
        return self.model._compute_loss(x, y, outputs, None, training=training)

    def _judge(self, y: Any, outputs: Any) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        """The losses that follow from the data, and the means to report beside their sum."""
        pairs = pair_up(self.model, y, outputs) if self.heads else {}
        losses, means = [], {}
        for head in self.heads:
            loss, name, figure = head.measure(*pairs[head.name])
            losses.append(loss)
            if head.name is not None and not self.has_own_loss:
                means[head.metric("loss")] = loss
            means[head.metric(name)] = figure
        return losses, means

    def _find_heads(self, data: Data, y: Any, outputs: Any) -> list[Head]:
        if self.has_own_loss and self._stated:
            return []
        try:
            return find_heads(self.model, data, y, outputs)
        except InputError:
            if self.has_own_loss:
                return []  # it may mean something else by its outputs
            raise


def batch_size(x: Any) -> tf.Tensor:
    return tf.cast(tf.shape(tf.nest.flatten(x)[0])[0], tf.float32)


def _overrides(model: keras.Model, method: str) -> bool:
    return getattr(type(model), method) is not getattr(keras.Model, method)


def _check_trainable(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise InputError(f"build must return a keras.Model, not {type(model).__name__}.", KEY)
    cure = "Train it in a `function` with sweep.keras.fit"
    if _overrides(model, "train_step"):
        raise InputError(f"the engine would ignore this model's train_step. {cure}.", KEY)
    if model.compute_dtype == "float16":
        raise InputError(f"float16 needs loss scaling. {cure}, or use mixed_bfloat16.", KEY)


def _sample(part: Any) -> Any:
    if is_stream(part):
        return next(iter(part.take(_SAMPLE).batch(_SAMPLE)))
    return tf.nest.map_structure(lambda array: tf.constant(array[:_SAMPLE]), part)

"""A Keras model as a pure function: from its state and a batch to a loss and the next state.

The state is a dict of tensors under their names in a checkpoint. Beside the model's variables it
holds `totals/`, the epoch's sums of the loss and the other means.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.data.loading import Data
from sweep.engine.backends.tensorflow import operations as backend
from sweep.engine.backends.tensorflow.batches import batch_size, first_examples
from sweep.engine.backends.tensorflow.dropout import dropout_layers
from sweep.engine.heads import Head, check_softmax, find_heads, pair_up
from sweep.engine.variables import METRICS, Tensor, Tensors, model_variables, values_of, within
from sweep.errors import InputError
from sweep.store.weights import WEIGHTS, Arrays

TOTALS = "totals/"
EXAMPLES = TOTALS + "examples"

Shape = tuple[int | None, ...]


class Network:
    """A built `model`, checked on a sample of `data`. `initial` is its state before training."""

    def __init__(self, model: keras.Model, data: Data) -> None:
        _check_trainable(model)
        self.model = model
        loss = getattr(model, "loss", None)
        self.has_own_loss = loss is not None or _overrides(model, "compute_loss")
        # A subclassed model, and the losses and metrics of any model, are built by their first use.
        self.sample = first_examples(data.train)
        x, y = self.prepare(self.sample)
        outputs = model(x, training=False)
        check_softmax(model, outputs)
        self._output_sizes = {
            size for part in keras.tree.flatten(outputs) for size in part.shape[1:]
        }
        if self.has_own_loss:
            self._own_loss(x, y, outputs, training=False)
        reported = model.compute_metrics(x, y, outputs) if model.compiled else {}
        reported = reported or model.get_metrics_result()
        model.reset_metrics()

        # Keras weighs the loss of each output by batch and not by example, so we sum these.
        self._output_losses = [
            metric
            for metric in model.metrics
            if type(metric) is keras.metrics.Mean and metric.name.endswith("_loss")
        ]
        parts = [metric.name for metric in self._output_losses]
        self._keras_metrics = [name for name in reported if name not in ("loss", *parts)]
        self.heads = self._find_heads(data, y, outputs)
        means = ["loss", *parts, *self._measure_heads(y, outputs)[1]]
        self._means = [name for name in dict.fromkeys(means) if name not in self._keras_metrics]
        self.metric_names = self._means + self._keras_metrics

        self.dropouts = dropout_layers(model)
        self.dropout_rates = np.array([layer.rate for layer in self.dropouts], np.float64)
        self.variables = model_variables(model)
        self.weights = within(WEIGHTS, self.variables)
        trained = set(map(id, model.trainable_weights))
        self.trainable = [name for name, weight in self.weights.items() if id(weight) in trained]
        self.kernels = [n for n in self.trainable if self.weights[n].name.endswith("kernel")]
        self.parameters = int(model.count_params())
        self.totals = (EXAMPLES, *(TOTALS + name for name in self._means))
        self.initial = values_of(self.variables) | dict.fromkeys(self.totals, np.zeros((), "f4"))
        self._metric_sums = within(METRICS, self.initial)
        self.sums = [*self._metric_sums, *self.totals]

    def shapes(self, loose: bool = False) -> tuple[Shape, ...]:
        """The shapes of `initial`. If `loose`, a weight's sizes are None, unless an output has
        them.
        """
        return tuple(
            tuple(size if size in self._output_sizes else None for size in array.shape)
            if loose and name in self.weights
            else array.shape
            for name, array in self.initial.items()
        )

    def prepare(self, batch: Any, seed: Tensor | None = None) -> tuple[Any, Any]:
        """The input and target of a batch. Only training batches have a `seed`."""
        x, y = batch
        if seed is not None and hasattr(self.model, "augment"):
            x, y = self.model.augment(x, y, seed)
        return x, self.model.targets(x, y) if hasattr(self.model, "targets") else y

    def measure(self, state: Tensors, x: Any, y: Any, training: bool) -> tuple[Tensor, Tensors]:
        """The loss on the batch `x`, `y`, and the entries of `state` that the batch changes."""
        with self._scope(state) as scope:
            for part in self._output_losses:
                part.reset_state()
            outputs = self.model(x, training=training)
            losses, means = self._measure_heads(y, outputs)
            if self.has_own_loss:
                losses = [self._own_loss(x, y, outputs, training)]
            else:
                losses += [ops.sum(extra) for extra in self.model.losses]
            loss = backend.add_n([ops.cast(part, "float32") for part in losses])
            if self._keras_metrics and self.model.compiled:
                self.model.compute_metrics(x, y, outputs)
            means |= {part.name: part.result() for part in self._output_losses} | {"loss": loss}
        current = {name: scope.get_current_value(v) for name, v in self.variables.items()}
        changes = {name: value for name, value in current.items() if value is not state[name]}
        examples = batch_size(x)
        changes[EXAMPLES] = state[EXAMPLES] + examples
        for name in self._means:
            changes[TOTALS + name] = state[TOTALS + name] + examples * means[name]
        return loss, changes

    def results(self, arrays: Arrays) -> dict[str, float]:
        """The metrics of one trial, from the sums in its state `arrays`."""
        examples = float(arrays[EXAMPLES])
        results = {name: float(arrays[TOTALS + name]) / examples for name in self._means}
        if self._keras_metrics:
            values = self._read_metrics({name: arrays[name] for name in self._metric_sums})
            results |= {name: float(np.mean(values[name])) for name in self._keras_metrics}
        return results

    @cached_property
    def _read_metrics(self) -> Callable[[Arrays], Tensors]:
        def results(sums: Tensors) -> Tensors:
            with self._scope(sums):
                return self.model.get_metrics_result()

        return backend.trace(results, backend.specs_of(self._metric_sums))

    def _scope(self, state: Tensors) -> keras.StatelessScope:
        scope = keras.StatelessScope(collect_losses=True)
        for name in self.variables.keys() & state.keys():
            scope.add_update((self.variables[name], state[name]))  # unlike a mapping, of any shape
        return scope

    def _own_loss(self, x: Any, y: Any, outputs: Any, training: bool) -> Tensor:
        # Like `fit`, this allows for an override that takes no `training`.
        taken = inspect.signature(self.model.compute_loss).parameters
        flag = {"training": training} if "training" in taken else {}
        return self.model.compute_loss(x, y, outputs, None, **flag)

    def _measure_heads(self, y: Any, outputs: Any) -> tuple[list[Tensor], dict[str, Tensor]]:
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
        if self.has_own_loss and self._keras_metrics:
            return []
        try:
            return find_heads(self.model, data, y, outputs)
        except InputError:
            if self.has_own_loss:
                return []  # it may mean something else by its outputs
            raise


def _overrides(model: keras.Model, method: str) -> bool:
    return getattr(type(model), method) is not getattr(keras.Model, method)


def _check_trainable(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise InputError(f"build must return a keras.Model, not {type(model).__name__}.")
    cure = "Train it in a `function` with sweep.keras.fit"
    if _overrides(model, "train_step"):
        raise InputError(f"the engine would ignore this model's train_step. {cure}.")
    if model.compute_dtype == "float16":
        raise InputError(f"float16 needs loss scaling. {cure}, or use mixed_bfloat16.")

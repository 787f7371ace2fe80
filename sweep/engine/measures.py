"""A network's loss and metrics: those that it states, and those that follow from the data.

Their sums over an epoch are in the state, under `totals/`.
"""

import copy
import inspect
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.engine.backends.chosen import backend
from sweep.engine.classes import SCORES
from sweep.engine.heads import SEEN, Figure
from sweep.engine.limits import overrides
from sweep.engine.matching import find_heads, of_head
from sweep.engine.metrics import MetricForms
from sweep.engine.variables import Tensor, Tensors
from sweep.internals.keras import mask_of, output_loss_trackers, overridden, set_mask
from sweep.store.weights import Arrays

TOTALS = "totals/"
EXAMPLES = TOTALS + "examples"
_LOGS, _WEIGHT = TOTALS + "logs/", "/weight"

Means = dict[str, Figure]


class Batch(NamedTuple):
    """A batch as the network takes it."""

    x: Any
    y: Any
    weights: Any = None  # the examples' own
    loss_weights: Any = None  # those, times the weight of each example's class
    real: Any = None  # which steps of y are not padding


class Measures:
    """The loss and metrics of `model` on `data`. Making it runs the `sample` batch, which builds a
    subclassed model, and any model's losses and metrics.

    Attributes:
        names: The metrics of training.
        validation_names: Those of validation, with no `val_`.
        scores: For each AUC or F1 that is `wanted`, its head and which of the two it is.
        depends_on_batches: Whether validation's figures may change with the batch size.
    """

    def __init__(
        self, model: keras.Model, data: Data, sample: Batch, wanted: Collection[str]
    ) -> None:
        self._model, x, y = model, sample.x, sample.y
        is_compiled_in = getattr(model, "loss", None) is not None
        self._has_own_loss = is_compiled_in or overrides(model, "compute_loss")
        self._tests_itself = overrides(model, "test_step")
        if self._tests_itself and not model.compiled:
            model.compile(optimizer=None)  # Keras's own test_step needs what this makes
        outputs = model(x, training=False)
        flat = keras.tree.flatten(outputs)
        self.output_sizes = {size for output in flat for size in output.shape[1:]}
        adds_losses = len(model.losses) > sum(bool(w.regularizer) for w in model.trainable_weights)

        def own_loss(y: Any, outputs: Any) -> Tensor:
            return self._own_loss(Batch(x, y), outputs, training=False)

        if self._has_own_loss:
            own_loss(y, outputs)
        reported = model.compute_metrics(x, y, outputs) if model.compiled else {}
        reported = reported or model.get_metrics_result()
        # Keras may weigh the loss of each output by batch and not by example, so we sum these.
        self._output_losses = output_loss_trackers(model)
        parts = [metric.name for metric in self._output_losses]
        self.keras_names = [name for name in reported if name not in ("loss", *parts)]
        self.heads = find_heads(
            model, data, x, y, outputs, own_loss if self._has_own_loss else None
        )
        self._mask_padding(sample, outputs)
        is_masked = any(mask_of(output) is not None for output in flat)
        is_own = self._has_own_loss or self._tests_itself
        self.depends_on_batches = is_masked or adds_losses or is_own
        self._forms = MetricForms(model, self.heads, x, y, outputs)
        self._measured = [] if self._has_own_loss and self.keras_names else self.heads
        means = ["loss", *parts, *self._measure_heads(sample, outputs, plain=False)[1]]
        self._means = [name for name in dict.fromkeys(means) if name not in self.keras_names]
        self.names = self._means + self.keras_names
        figures = [head.figure for head in self._measured if head.figure in self._means]
        self._weighted = figures if is_masked or _has_weights(data) else []

        self.scores = {
            head.metric(name): (head, name)
            for head in (() if self._tests_itself else self.heads)
            for name in (() if head.kind == "numbers" else SCORES)
            if f"val_{head.metric(name)}" in wanted
            if head.metric(name) not in self.names
            or (name == "auc" and head in self._forms.roc_heads)
        }
        self.validation_names, self._logs = list(dict.fromkeys([*self.names, *self.scores])), []
        self.seen_names = [] if self._tests_itself else list(self._seen(sample, flat))
        if self._tests_itself:
            logs, measured = self._run_test_step(sample, plain=False)
            self._logs = list(logs)
            self.validation_names = [
                *logs,
                *(n for n in self._means if n in measured and n not in logs),
            ]
        self.totals = [
            EXAMPLES,
            *(TOTALS + name for name in self._means),
            *(TOTALS + name + _WEIGHT for name in self._weighted),
            *(_LOGS + name for name in self._logs),
        ]

    def of(self, model: keras.Model) -> "Measures":
        """The same measures of another `model`, which has the same outline and is not compiled."""
        other = copy.copy(self)
        other._model = model
        return other

    def train(self, state: Tensors, batch: Batch, plain: bool) -> tuple[Tensor, Tensors]:
        """The training loss on `batch`, and the totals of `state` with the batch added."""
        loss, means = self._measure(batch, self._model(batch.x, training=True), True, plain)
        return loss, self._added(state, batch, means)

    def test(self, state: Tensors, batch: Batch, plain: bool) -> Tensors:
        """The totals of `state` with the validation `batch` added, and the entries under SEEN."""
        if self._tests_itself:
            logs, means = self._run_test_step(batch, plain)
            found = {_LOGS + name: logs[name] for name in self._logs}
        else:
            outputs = self._model(batch.x, training=False)
            means = self._measure(batch, outputs, False, plain)[1]
            found = self._seen(batch, keras.tree.flatten(outputs))
        return found | self._added(state, batch, means)

    def penalized(self, state: Tensors, examples: Tensor, penalty: Tensor) -> Tensors:
        """The totals of `state` with `penalty` added to the loss of a batch of `examples`."""
        totals = {TOTALS + "loss": state[TOTALS + "loss"] + examples * penalty}
        if "loss" in self._logs:
            totals[_LOGS + "loss"] = state[_LOGS + "loss"] + penalty
        return totals

    def results(
        self, totals: Arrays, of_keras: Mapping[str, Any], validating: bool
    ) -> dict[str, float]:
        """An epoch's metrics other than `scores`. `of_keras` has those that Keras computes."""
        results = {}
        for name in self._means:
            weight = float(totals.get(TOTALS + name + _WEIGHT, totals[EXAMPLES]))
            results[name] = float(totals[TOTALS + name]) / weight if weight else 0.0
        results |= {name: float(np.mean(of_keras[name])) for name in self.keras_names}
        if validating and self._tests_itself:
            results |= {name: float(totals[_LOGS + name]) for name in self._logs}
            return {name: results[name] for name in self.validation_names}
        return results

    def _measure(
        self, batch: Batch, outputs: Any, training: bool, plain: bool
    ) -> tuple[Tensor, Means]:
        """The loss of `outputs`, and the batch's means. It also updates Keras's metrics."""
        self._mask_padding(batch, outputs)
        for part in self._output_losses:
            part.reset_state()
        given, flat = outputs, keras.tree.flatten(outputs)
        for head in self.heads if training else ():
            flat[head.place] = head.as_in_validation(flat[head.place])
        outputs = keras.tree.pack_sequence_as(outputs, flat)
        losses, means = self._measure_heads(batch, outputs, plain)
        loss = self._own_loss(batch, given, training) if self._has_own_loss else self._sum(losses)
        loss = ops.cast(loss, "float32")
        if self.keras_names and self._model.compiled:
            with self._forms.applied():
                self._model.compute_metrics(batch.x, batch.y, outputs, batch.loss_weights)
        means |= {part.name: Figure(part.result()) for part in self._output_losses}
        return loss, means | {"loss": Figure(loss)}

    def _mask_padding(self, batch: Batch, outputs: Any) -> None:
        """Keeps the zeros that pad y from counting as labels, where the network has no mask."""
        for head in self.heads if batch.real is not None else ():
            output, real = keras.tree.flatten(outputs)[head.place], of_head(batch.real, head.name)
            if mask_of(output) is None and real is not None and 1 < real.ndim <= output.ndim:
                set_mask(output, real)

    def _sum(self, losses: list[Tensor]) -> Tensor:
        losses = [*losses, *(ops.sum(extra) for extra in self._model.losses)]
        return backend.add_n([ops.cast(part, "float32") for part in losses])

    def _added(self, state: Tensors, batch: Batch, means: Means) -> Tensors:
        sums = {EXAMPLES: (examples := backend.batch_size(batch.x))}
        for name in (name for name in self._means if name in means):
            weight = examples if means[name].weight is None else means[name].weight
            sums[TOTALS + name] = weight * means[name].mean
            if name in self._weighted:
                sums[TOTALS + name + _WEIGHT] = weight
        return {name: state[name] + more for name, more in sums.items()}

    def _own_loss(self, batch: Batch, outputs: Any, training: bool) -> Tensor:
        # Like `fit`, this allows for an override that takes no `training`.
        taken = inspect.signature(self._model.compute_loss).parameters
        flag = {"training": training} if "training" in taken else {}
        return self._model.compute_loss(batch.x, batch.y, outputs, batch.loss_weights, **flag)

    def _measure_heads(self, batch: Batch, outputs: Any, plain: bool) -> tuple[list[Tensor], Means]:
        """The losses that follow from the data, and the means to report beside their sum."""
        losses, means, flat = [], {}, keras.tree.flatten(outputs)
        for head in self._measured:
            y, weights, loss_weights = (of_head(part, head.name) for part in batch[1:4])
            loss, figure = head.measure(y, flat[head.place], weights, loss_weights, plain)
            losses.append(loss)
            if head.name is not None and not self._has_own_loss:
                means[head.metric("loss")] = Figure(loss)
            means[head.figure] = figure
        return losses, means

    def _run_test_step(self, batch: Batch, plain: bool) -> tuple[Tensors, Means]:
        """The logs of the model's own `test_step`, and the heads' means for what it measures."""
        model, compute_metrics = self._model, self._model.compute_metrics
        means: Means = {}

        def loss(x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any) -> Tensor:
            self._mask_padding(batch, y_pred)
            return self._sum(self._measure_heads(batch._replace(y=y), y_pred, plain)[0])

        def metrics(x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
            means.update(self._measure_heads(batch._replace(y=y), y_pred, plain)[1])
            return compute_metrics(x, y, y_pred, sample_weight)

        with (
            overridden([] if self._has_own_loss else [model], "compute_loss", lambda _: loss),
            overridden([model], "compute_metrics", lambda _: metrics),
            self._forms.applied(),
        ):
            logs = model.test_step(batch[:2] if batch.weights is None else batch[:3])
        # `evaluate` gives the last batch's logs too. A metric among them covers every batch.
        return {name: ops.mean(ops.cast(value, "float32")) for name, value in logs.items()}, means

    def _seen(self, batch: Batch, outputs: list[Tensor]) -> Tensors:
        seen = {f"{SEEN}{place}": output for place, output in enumerate(outputs)}
        for head, _ in self.scores.values():
            y, weights = (of_head(part, head.name) for part in batch[1:3])
            seen |= head.seen(y, outputs[head.place], weights)
        return {name: ops.reshape(ops.cast(part, "float32"), [-1]) for name, part in seen.items()}


def _has_weights(data: Data) -> bool:
    parts = [part for part in (data.train, data.validation, data.test) if part is not None]
    return any(len(part.element_spec if is_stream(part) else part) == 3 for part in parts)

"""A Keras model as a pure function: from its state and a batch to a loss and the next state.

The state is a dict of tensors under their names in a checkpoint: the model's variables, and the
totals of its measures.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.data.loading import Data
from sweep.data.uneven import Shape
from sweep.engine.backends.chosen import backend
from sweep.engine.batches import unpacked
from sweep.engine.dropout import dropout_layers
from sweep.engine.heads import combined
from sweep.engine.limits import stated_batch_size, stateful_batch_size
from sweep.engine.measures import Batch, Measures
from sweep.engine.variables import (
    METRICS,
    RANDOM,
    Tensor,
    Tensors,
    model_variables,
    values_of,
    within,
)
from sweep.internals.keras import global_seed_generator, overridden, seeded_by
from sweep.store.weights import WEIGHTS, Arrays

GLOBAL_SEED = "global_seed"  # the state of what keras.random draws from when it is given no seed
_OUTSIDE = "outside/"

Start = Callable[[keras.Model], None]


class Network:
    """A built `model`, checked on a sample of `data`. `initial` is its state before training.

    `wanted` names the metrics that are needed, since some are computed only then.
    `start` gives the model other initial weights, once it has them all.
    """

    def __init__(
        self,
        model: keras.Model,
        data: Data,
        wanted: Collection[str] = (),
        start: Start = lambda model: None,
    ) -> None:
        self.runs_eagerly = getattr(model, "run_eagerly", False)
        self.stateful_batch_size = stateful_batch_size(model)
        self.model, self._is_one_hot = model, getattr(data.targets, "kind", None) == "one_hot"
        with backend.building():
            size = self.stateful_batch_size or stated_batch_size(model) or 2
            self.sample = backend.first_examples(data.train, size)
            with _unchanged(model):
                self.measures = Measures(model, data, self.prepare(self.sample), wanted)
            self._take_state(start)

    def sibling(self, model: keras.Model, start: Start) -> "Network":
        """The network of a `model` with the same outline, which need not be tried on the data."""
        other = copy.copy(self)
        other.model, other.measures = model, self.measures.of(model)
        with backend.building():
            other._take_state(start)
        return other

    def _take_state(self, start: Start) -> None:
        start(model := self.model)
        self.dropouts = dropout_layers(model)
        self._seeds = global_seed_generator()
        self.variables = model_variables(model) | {GLOBAL_SEED: self._seeds.state}
        self.weights = within(WEIGHTS, self.variables)
        trained = set(map(id, model.trainable_weights))
        self.trainable = [name for name, weight in self.weights.items() if id(weight) in trained]
        self.kernels = [n for n in self.trainable if self.weights[n].name.endswith("kernel")]
        self.parameters = int(model.count_params())
        totals = dict.fromkeys(self.measures.totals, np.zeros((), "f4"))
        self.initial = values_of(self.variables) | totals
        self._metric_sums = within(METRICS, self.initial)
        self.sums = [*self._metric_sums, *totals]
        self.is_pure = True  # whether a tensor can stand for every variable, as the fast paths need
        self.problem: Exception | None = None  # why it cannot be traced
        self._strays: dict[int, keras.Variable] = {}  # that a step changed, and no layer holds
        self.random_names = [n for n in self.variables if n.startswith((RANDOM, GLOBAL_SEED))]
        hashed = {id(layer.seed_generator.state) for layer in self.dropouts}
        self.noise_names = [n for n in self.random_names if id(self.variables[n]) not in hashed]

    def plan(self, is_stock: bool = False) -> Any:
        """Traces a training pass for the backend's Plan. Any variable that the pass changes joins
        the state. A network that `is_stock` has only Keras's own code.
        """

        def forward(state: Tensors, raw: Any) -> Any:
            # The engine's own dropout suits every plan, and is slow to trace.
            with overridden(self.dropouts, "call", lambda _: lambda x, training=False: x):
                seed = backend.as_seed(ops.zeros(2, "int32"))
                return self.train(state, self.prepared(state, False, raw, seed)[0], plain=False)

        plan = backend.Plan(forward, self.initial, self.sample, self.parameters, is_stock)
        if self._strays:
            self._hold([self._strays.pop(key) for key in list(self._strays)])
            return self.plan(is_stock)
        if plan.used:
            known = {id(backend.stored(variable)) for variable in self.variables.values()}
            self.is_pure = not plan.written and known.isdisjoint(map(id, plan.used))
            self._hold([variable for variable in plan.written if id(variable) not in known])
        self.problem = plan.problem
        return plan

    def _hold(self, variables: list[Any]) -> None:
        for variable in variables:
            self.variables[name := f"{_OUTSIDE}{len(within(_OUTSIDE, self.variables))}"] = variable
            self.initial[name] = np.asarray(variable.numpy())

    def shapes(self, loose: bool = False) -> tuple[Shape, ...]:
        """The shape of each array in the state. If `loose`, a weight's sizes are None, so that a
        trace serves other widths, but for those sizes that an output has.
        """
        return tuple(
            tuple(size if size in self.measures.output_sizes else None for size in array.shape)
            if loose and name in self.weights
            else array.shape
            for name, array in self.initial.items()
        )

    def assign(self, state: Mapping[str, Any]) -> None:
        """Sets the model's own variables to their values in `state`."""
        for name, variable in self.variables.items():
            variable.assign(backend.as_value(state[name]))

    @contextmanager
    def set_to(self, state: Arrays) -> Iterator[keras.Model]:
        """Gives the model, with `state` in its own variables for as long as the block lasts."""
        try:
            self.assign(self.initial | state)
            yield self.model
        finally:
            self.assign(self.initial)

    def prepare(self, raw: Any, seed: Tensor = None, class_weights: Tensor = None) -> Batch:
        """A batch of the data as the network takes it. Only training has the other arguments."""
        x, y, weights, real = unpacked(raw)
        if seed is not None and hasattr(self.model, "augment"):
            x, y = self.model.augment(x, y, seed)
        loss_weights = weights
        if class_weights is not None:
            loss_weights = combined(
                weights, backend.gather(class_weights, _class_numbers(y, self._is_one_hot))
            )
        y = self.model.targets(x, y) if hasattr(self.model, "targets") else y
        return Batch(x, y, weights, loss_weights, real)

    def prepared(self, state: Tensors, plain: bool, *arguments: Any) -> tuple[Batch, Tensors]:
        """`prepare(*arguments)`, and the entries of `state` that its random draws change."""
        if not (hasattr(self.model, "augment") or hasattr(self.model, "targets")):
            return self.prepare(*arguments), {}
        with self._holding(state, plain) as changes:
            batch = self.prepare(*arguments)
        return batch, changes

    def train(self, state: Tensors, batch: Batch, plain: bool) -> tuple[Tensor, Tensors]:
        """The training loss on `batch`, and the entries of `state` that the batch changes.

        If `plain`, the state goes through the model's own variables, as it does in Keras.
        """
        with self._holding(state, plain) as changes:
            loss, totals = self.measures.train(state, batch, plain)
        return loss, changes | totals

    def test(self, state: Tensors, batch: Batch, plain: bool) -> Tensors:
        """The entries of `state` that validating on `batch` changes, and what it has seen."""
        with self._holding(state, plain) as changes:
            totals = self.measures.test(state, batch, plain)
        return changes | totals

    def results(self, arrays: Arrays, validating: bool = False) -> dict[str, float]:
        """The metrics of one trial that follow from the sums in its state `arrays`."""
        sums = {name: arrays[name] for name in self._metric_sums}
        of_keras = self._read_metrics(sums) if self.measures.keras_names else {}
        return self.measures.results(arrays, of_keras, validating)

    @cached_property
    def _read_metrics(self) -> Callable[[Arrays], Tensors]:
        def results(sums: Tensors) -> Tensors:
            with self._holding(sums, plain=False):
                return self.model.get_metrics_result()

        if self.runs_eagerly:
            return lambda sums: results(keras.tree.map_structure(ops.convert_to_tensor, sums))
        return backend.compiled(results, self._metric_sums)

    @contextmanager
    def _holding(self, state: Tensors, plain: bool) -> Iterator[Tensors]:
        """Within the block the model has `state`. The dict that it gives then gets the changes."""
        changes: Tensors = {}
        if plain and backend.HAS_LIVE_VARIABLES:
            self.assign(state)
            with seeded_by(self._seeds):
                yield changes
            changes |= {name: backend.read(variable) for name, variable in self.variables.items()}
            return
        held = {name: variable for name, variable in self.variables.items() if name in state}
        with seeded_by(self._seeds), _Scope() as scope:
            for name, variable in held.items():
                scope.add_update((variable, state[name]))  # unlike a mapping, of any shape
            yield changes
        known = set(map(id, self.variables.values()))
        self._strays |= {key: each for key, each in scope.updated.items() if key not in known}
        current = {name: scope.get_current_value(variable) for name, variable in held.items()}
        changes |= {name: value for name, value in current.items() if value is not state[name]}


def _class_numbers(y: Tensor, is_one_hot: bool) -> Tensor:
    y = ops.cast(y, "float32")
    if is_one_hot:
        return backend.argmax(y, -1, "int32")
    return ops.cast(ops.round(y[..., 0] if y.ndim > 1 and y.shape[-1] == 1 else y), "int32")


class _Scope(keras.StatelessScope):
    """Also keeps the variables that are given a value, of which Keras keeps only the ids."""

    def __init__(self) -> None:
        super().__init__(collect_losses=True)
        self.updated: dict[int, keras.Variable] = {}

    def add_update(self, update: tuple[keras.Variable, Tensor]) -> None:
        variable, value = update
        if variable.trainable and (before := self.get_current_value(variable)) is not None:
            # As with a real variable, the gradient is that of its new value, not of what made it.
            value = ops.stop_gradient(value) + (before - ops.stop_gradient(before))
        self.updated[id(variable)] = variable
        super().add_update((variable, value))


@contextmanager
def _unchanged(model: keras.Model) -> Iterator[None]:
    """Undoes what running the model within the block does to its state."""
    trainable = set(map(id, model.trainable_weights))
    variables = {n: v for n, v in model_variables(model).items() if id(v) not in trainable}
    before = values_of(variables)
    yield
    for name, variable in variables.items():
        variable.assign(before[name])
    model.reset_metrics()

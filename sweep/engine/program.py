"""The traced training and validation loops of one network, for a lone trial or any stack.

In a stack each tensor of the state has a first axis of trials, except the random state: the trials
share their seed, so they share their dropout masks too.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from keras import ops

from sweep.engine.backends.tensorflow import operations as backend
from sweep.engine.backends.tensorflow.batches import Batches, batch_size
from sweep.engine.backends.tensorflow.convolutions import as_own_graph, padded_first
from sweep.engine.backends.tensorflow.dropout import hashed_masks
from sweep.engine.backends.tensorflow.layout import Layout
from sweep.engine.backends.tensorflow.loop import Loop
from sweep.engine.backends.tensorflow.replicas import Replicas, Results
from sweep.engine.measures import TOTALS, Batch
from sweep.engine.network import Network, Shape
from sweep.engine.optimizers import optimizer_for
from sweep.engine.variables import OPTIMIZER, Tensor, Tensors
from sweep.store.weights import Arrays

STEPS = OPTIMIZER + "steps"
GRADIENT_NORM = TOTALS + "grad_norm"
SETTINGS = ("momentum", "weight_decay", "l2", "clip_norm")

Path = Literal["fast", "plain", "eager"]  # verification.py explains these


@dataclass(frozen=True)
class Variant:
    """Everything but the network's outline that changes the graph."""

    optimizer: str = "sgd"
    momentum: bool = False
    l2: bool = False
    clip: bool = False
    classes: int = 0  # how many have a weight
    stacked: bool = False
    width: int | None = None  # of a stack; None serves any, at the cost of a copy each step
    xla: bool = False
    inline: bool = False  # runs on the caller's thread
    own_graph: bool = False  # keeps the training step out of the loop's graph
    devices: tuple[str, ...] = ()  # to split each batch over, where there are several
    shapes: tuple[Shape, ...] = ()  # of the network's arrays; by default its own
    path: Path = "fast"
    noise: int | None = None  # the seed of a trace that draws from the backend's own generator

    def on(self, path: Path, noise: int | None = None) -> "Variant":
        """The same training for one trial, on a slower `path`."""
        slower = Variant(self.optimizer, self.momentum, self.l2, self.clip, self.classes, path=path)
        return slower if path == "eager" else replace(slower, own_graph=self.own_graph, noise=noise)


class Program:
    """The training and validation loops of `network`, each traced at its first use.

    They serve any batches of the same data, and any network with the outline of this one and the
    shapes of `variant`.
    """

    def __init__(self, network: Network, variant: Variant) -> None:
        self._network, self.variant = network, variant
        self._is_plain = variant.path != "fast"
        self._optimizer = optimizer_for(variant.optimizer, variant.momentum)
        self._layout = Layout(network, flipped=variant.stacked or variant.xla)
        self._replicas = Replicas(network, variant.devices) if variant.devices else None
        self._stack_axis = (variant.width,) if variant.stacked else ()
        self._constants = dict.fromkeys(SETTINGS, backend.tensor_spec(self._stack_axis)) | {
            "rates": backend.tensor_spec((None, *self._stack_axis)),  # by step; the last holds on
            "seed": backend.tensor_spec((2,), "int32"),
            "dropout": backend.specs_of(network.dropout_rates),
            "class_weights": backend.tensor_spec((variant.classes,)),
        }
        self._training: Loop | None = None
        self._testing: Loop | None = None

    def initial(self, network: Network) -> Arrays:
        """The state of one trial of `network` before its first step, with the optimizer's."""
        arrays = network.initial
        slots = {
            _slot(slot, name): np.broadcast_to(arrays[name].dtype.type(value), arrays[name].shape)
            for name in network.trainable
            for slot, value in self._optimizer.slots.items()
        }
        norm = {GRADIENT_NORM: np.zeros((), np.float32)} if self.variant.clip else {}
        return arrays | slots | norm | {STEPS: np.zeros((), np.int64)}

    def training(self, batches: Batches) -> Loop:
        """The loop that takes training steps over batches like these."""
        if self._training is None:
            arrays, xla = self.initial(self._network), self.variant.xla
            step = as_own_graph(self._train_step) if self.variant.own_graph else self._train_step
            self._training = self._loop(step, batches, arrays, self._constants, xla)
        return self._training

    def testing(self, batches: Batches) -> Loop:
        """The loop that validates on batches like these. Its constants are `l2` and `dropout`."""
        if self._testing is None:
            seen = dict.fromkeys(self._network.measures.seen_names, np.zeros(0, np.float32))
            specs = {name: self._constants[name] for name in ("l2", "dropout")}
            self._testing = self._loop(
                self._test_step, batches, self._network.initial | seen, specs
            )
        return self._testing

    def is_shared(self, name: str) -> bool:
        """Whether the state's tensor `name` has no axis of trials."""
        return not self.variant.stacked or name in self._network.random_names

    def _loop(
        self, step: Any, batches: Batches, arrays: Arrays, constants: Any, xla: bool = False
    ) -> Loop:
        network = self._network
        shapes = dict(zip(network.initial, self.variant.shapes or network.shapes(), strict=True))
        shapes |= {_slot(s, n): shapes[n] for n in network.trainable for s in self._optimizer.slots}
        shapes |= dict.fromkeys(network.measures.seen_names, (None,))
        state = {}
        for name, array in arrays.items():
            stack_axis = () if self.is_shared(name) else self._stack_axis
            state[name] = backend.tensor_spec(stack_axis + shapes.get(name, ()), array.dtype)
        flip, inline, eager = self._layout.flip, self.variant.inline, self.variant.path == "eager"
        with ExitStack() as shortcuts:
            if not self._is_plain:
                shortcuts.enter_context(self._layout.products())
                shortcuts.enter_context(padded_first(network.model))
            return Loop(
                step, batches, state, constants, relayout=flip, xla=xla, inline=inline, eager=eager
            )

    def _train_step(self, state: Tensors, raw: Any, index: Tensor, constants: Tensors) -> Tensors:
        network, seed = self._network, constants["seed"] + ops.stack([0, index])
        class_weights = constants["class_weights"] if self.variant.classes else None
        batch, drawn = network.prepared(state, self._is_plain, raw, seed, class_weights)
        state, x = state | drawn, batch.x
        with hashed_masks(network.dropouts, constants["dropout"]):
            if self._replicas:
                gradients, changes = self._replicas.split(self._differentiate, state, batch)
            else:
                gradients, changes = self._each_trial(self._differentiate, state, batch)
        state = self._penalize(state | changes, x, constants["l2"])
        if self.variant.l2:
            # Waiting for the penalty lets XLA update the kernels in place, and not in a copy.
            factor = 2 * constants["l2"] + 0 * state[TOTALS + "loss"]
            for name in network.kernels:
                decay = self._spread(factor, state[name]) * state[name]
                gradients[name] = gradients[name] + decay if name in gradients else decay
        if self.variant.clip:
            norm = ops.sqrt(backend.add_n([self._sum_of_squares(g) for g in gradients.values()]))
            scale = ops.minimum(constants["clip_norm"] / norm, 1.0)
            gradients = {name: g * self._spread(scale, g) for name, g in gradients.items()}
            state[GRADIENT_NORM] += batch_size(x) * norm
        state[STEPS] += 1
        rates = constants["rates"]
        settings = {
            "lr": backend.gather(rates, ops.minimum(index, backend.shape(rates)[0] - 1)),
            "steps": ops.cast(state[STEPS], "float32"),
            "momentum": constants["momentum"],
            "weight_decay": constants["weight_decay"],
        }
        return self._constrain(self._update(state, gradients, settings))

    def _test_step(self, state: Tensors, raw: Any, index: Tensor, constants: Tensors) -> Tensors:
        network, flip = self._network, self._layout.flip
        batch, drawn = network.prepared(state, self._is_plain, raw)

        def measure(own: Tensors) -> Results:
            return {}, flip(network.test(flip(own), batch, self._is_plain))

        # A network may ask for dropout outside training too.
        with hashed_masks(network.dropouts, constants["dropout"]):
            changes = self._each_trial(measure, state | drawn)[1]
        return self._penalize(state | drawn | changes, batch.x, constants["l2"])

    def _differentiate(self, state: Tensors, batch: Batch, share: Any = 1.0) -> Results:
        """One trial's gradients, of `share` times its loss, and the other changes to its state."""
        network = self._network
        weights = {
            name: backend.stored(network.weights[name]) if self._is_plain else state[name]
            for name in network.trainable
        }

        def measure() -> tuple[Tensor, Tensors]:
            return network.train(self._layout.flip(state), batch, self._is_plain)

        gradients, changes = backend.gradients(measure, weights, share)
        return gradients, self._layout.flip(changes)

    def _each_trial(self, function: Callable[..., Results], state: Tensors, *batch: Any) -> Results:
        state = {name: state[name] for name in self._network.initial}
        if not self.variant.stacked:
            return function(state, *batch)
        own = {name: value for name, value in state.items() if not self.is_shared(name)}
        results, changes = backend.map_over_stack(lambda one: function(state | one, *batch), own)
        return results, {n: v[0] if self.is_shared(n) else v for n, v in changes.items()}

    def _penalize(self, state: Tensors, x: Any, l2: Tensor) -> Tensors:
        if not (self.variant.l2 and (kernels := self._network.kernels)):
            return state
        squares = backend.add_n([self._sum_of_squares(state[name]) for name in kernels])
        return state | self._network.measures.penalized(state, batch_size(x), l2 * squares)

    def _update(self, state: Tensors, gradients: Tensors, settings: Tensors) -> Tensors:
        spread: dict[Any, Tensors] = {}
        for name, gradient in gradients.items():
            kind = (self.variant.stacked and gradient.ndim, gradient.dtype)
            if kind not in spread:
                spread[kind] = {key: self._spread(v, gradient) for key, v in settings.items()}
            slots = {slot: state[_slot(slot, name)] for slot in self._optimizer.slots}
            state[name], slots = self._optimizer.update(state[name], gradient, slots, spread[kind])
            state |= {_slot(slot, name): value for slot, value in slots.items()}
        return state

    def _constrain(self, state: Tensors) -> Tensors:
        variables = self._network.variables
        names = [name for name in self._network.trainable if variables[name].constraint]
        if not names:
            return state

        def constrain(own: Tensors) -> Results:
            weights = self._layout.flip({name: own[name] for name in names})
            limited = {name: variables[name].constraint(w) for name, w in weights.items()}
            return {}, self._layout.flip(limited)

        return state | self._each_trial(constrain, state)[1]

    def _spread(self, setting: Tensor, over: Tensor) -> Tensor:
        """A number for each trial, shaped to multiply that trial's part of `over`."""
        if self.variant.stacked:
            setting = ops.reshape(setting, (-1, *[1] * (over.ndim - 1)))
        return ops.cast(setting, over.dtype)

    def _sum_of_squares(self, tensor: Tensor) -> Tensor:
        squares, kept = tensor * tensor, len(self._stack_axis)
        if squares.ndim > kept + 1:
            squares = ops.sum(squares, -1)  # faster than all the axes at once
        return ops.cast(ops.sum(squares, list(range(kept, squares.ndim))), "float32")


def _slot(slot: str, weight: str) -> str:
    return f"{OPTIMIZER}{slot}/{weight}"

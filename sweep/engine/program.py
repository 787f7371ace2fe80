"""The traced training and validation loops of one network, for a lone trial or any stack.

A step is written for one trial, and mapped over a stack. There each tensor has a first axis of
trials, but for those that the trials share: unless the stack is `mixed`, they have one seed and one
network, and so the same batches and dropout masks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from keras import ops

from sweep.data.uneven import Shape
from sweep.engine.backends.chosen import backend
from sweep.engine.batches import Batches
from sweep.engine.dropout import dropout_constants, hashed_masks
from sweep.engine.loop import ChunkedLoop, Step
from sweep.engine.measures import TOTALS, Batch
from sweep.engine.network import Network
from sweep.engine.optimizers import one_of, optimizer_for
from sweep.engine.padding import Padding, Units, units_of
from sweep.engine.variables import OPTIMIZER, Tensor, Tensors
from sweep.internals.keras import taking_any_shape
from sweep.store.weights import Arrays

STEPS = OPTIMIZER + "steps"
GRADIENT_NORM = TOTALS + "grad_norm"
_SETTINGS = ("momentum", "weight_decay", "l2")
_OF_THE_NETWORK = ("seed", "thresholds", "kept", "units", "optimizer")

Path = Literal["fast", "plain", "eager"]  # verification.py explains these


@dataclass(frozen=True)
class Variant:
    """All that a traced program depends on, beside its network's outline."""

    optimizers: tuple[str, ...] = ("sgd",)  # several only in a mixed stack
    momentum: bool = False
    l2: bool = False
    clip: bool = False
    classes: int = 0  # how many classes have a weight
    stacked: bool = False
    mixed: bool = False  # its trials may differ in their networks, optimizers and seeds
    own_batches: bool = False  # its trials do differ in their seeds, and so in their batches
    room: Units = ()  # the widths that networks are padded to, if they are
    width: int | None = None  # of a stack; None serves any, at the cost of a copy each step
    xla: bool = False
    inline: bool = False  # runs on the caller's thread
    own_graph: bool = False  # keeps the training step out of the loop's graph
    devices: tuple[str, ...] = ()  # to split each batch over, where there are several
    shapes: tuple[Shape, ...] = ()  # of the network's arrays, unless it is padded
    path: Path = "fast"
    noise: int | None = None  # the seed of a trace that draws from the backend's own generator

    def on(self, path: Path, noise: int | None = None) -> "Variant":
        """The same training for one trial, on a slower `path`."""
        slower = Variant(
            self.optimizers, self.momentum, self.l2, self.clip, self.classes, path=path
        )
        return slower if path == "eager" else replace(slower, own_graph=self.own_graph, noise=noise)


class Program:
    """The training and validation loops of `network`, each traced at its first use.

    They serve any batches of the same data, and any network with the outline of this one and the
    shapes of `variant`. One that pads them needs their `padding`.
    """

    def __init__(self, network: Network, variant: Variant, padding: Padding | None = None) -> None:
        self._network, self.variant, self.padding = network, variant, padding
        self._is_plain = variant.path != "fast"
        self._optimizer = one_of([optimizer_for(n, variant.momentum) for n in variant.optimizers])
        is_flipped = variant.stacked or variant.xla
        self._layout = backend.Layout(network.model, network.weights, is_flipped)
        self._shared = {"class_weights"}
        self._shared.update(() if variant.mixed else (*network.random_names, *_OF_THE_NETWORK))
        self._training: ChunkedLoop | None = None
        self._testing: ChunkedLoop | None = None

    def initial(self, network: Network, optimizer: str | None = None) -> Arrays:
        """The state of one trial of `network` before its first step. It has the slots of its
        `optimizer`, or else of all that the program has.
        """
        arrays, variant = network.initial, self.variant
        rule = optimizer_for(optimizer, variant.momentum) if optimizer else self._optimizer
        slots = {
            _slot(slot, name): np.broadcast_to(arrays[name].dtype.type(value), arrays[name].shape)
            for name in network.trainable
            for slot, value in rule.slots.items()
        }
        norm = {GRADIENT_NORM: np.zeros((), np.float32)} if variant.clip else {}
        return arrays | slots | norm | {STEPS: np.zeros((), np.int64)}

    def constants(self, network: Network, settings: dict[str, Any]) -> Arrays:
        """The arguments of both loops that no step changes, for one trial of `network`."""
        numbers = {name: settings[name] for name in _SETTINGS}
        numbers["clip_norm"] = settings["clip_norm"] or np.inf
        constants = {name: np.array(number, np.float32) for name, number in numbers.items()}
        optimizer = self.variant.optimizers.index(settings["optimizer"])
        constants["optimizer"] = np.array(optimizer, np.int32)
        constants["units"] = np.array(units_of(network) if self.padding else (), np.int32)
        return constants | dropout_constants([layer.rate for layer in network.dropouts])

    def training(self, batches: Batches) -> ChunkedLoop:
        """The loop that takes training steps over batches like these. Beside `constants` it takes
        the `rates` of the epoch's steps, of which the last holds on, `augment`'s `seed`, and the
        `class_weights`.
        """
        if self._training is None:
            variant = self.variant
            step = self._over_stack(self._train_step, variant.own_batches)
            others = {"rates": np.zeros(0, "f4"), "seed": np.zeros(2, "i4")}
            others["class_weights"] = np.zeros(variant.classes, "f4")
            step = backend.as_own_graph(step) if variant.own_graph else step
            state = self.initial(self._network)
            self._training = self._loop(step, batches, state, others, variant.xla)
        return self._training

    def testing(self, batches: Batches) -> ChunkedLoop:
        """The loop that validates on batches like these."""
        if self._testing is None:
            seen = dict.fromkeys(self._network.measures.seen_names, np.zeros(0, np.float32))
            step = self._over_stack(self._test_step, own_batches=False)
            self._testing = self._loop(step, batches, self._network.initial | seen, {}, xla=False)
        return self._testing

    def is_shared(self, name: str) -> bool:
        """Whether the tensor `name`, of the state or the constants, has no axis of trials."""
        return not self.variant.stacked or name in self._shared

    def _loop(
        self, step: Step, batches: Batches, state: Arrays, constants: Arrays, xla: bool
    ) -> ChunkedLoop:
        network, variant = self._network, self.variant
        shapes = dict(zip(network.initial, variant.shapes or network.shapes(), strict=True))
        shapes |= {_slot(s, n): shapes[n] for n in network.trainable for s in self._optimizer.slots}
        shapes |= dict.fromkeys(("rates", *network.measures.seen_names), (None,))

        def spec(name: str, array: np.ndarray) -> Any:
            trials = () if self.is_shared(name) else (variant.width,)
            return backend.tensor_spec(trials + shapes.get(name, array.shape), array.dtype)

        example = dict.fromkeys((*_SETTINGS, "clip_norm"), 0) | {"optimizer": variant.optimizers[0]}
        specs = [
            {name: spec(name, array) for name, array in arrays.items()}
            for arrays in (state, self.constants(network, example) | constants)
        ]
        flip, eager = self._layout.flip, variant.path == "eager"
        with nullcontext() if self._is_plain else self._layout.shortcuts():
            return backend.Loop(
                step, batches, *specs, relayout=flip, xla=xla, inline=variant.inline, eager=eager
            )

    def _over_stack(self, step: Callable[..., Tensors], own_batches: bool) -> Step:
        """A loop's step, from a `step` that gives the changes to one trial's state."""

        def whole(state: Tensors, raw: Any, index: Tensor, constants: Tensors) -> Tensors:
            if not self.variant.stacked:
                return state | step(state, raw, index, constants)

            def one_trial(own: list[Any]) -> Tensors:
                return step(state | own[0], own[2] or raw, index, constants | own[1])

            own = [
                {n: v for n, v in part.items() if n not in self._shared}
                for part in (state, constants)
            ]
            for name in self._network.measures.seen_names:
                own[0].pop(name, None)
            changes = backend.map_over_stack(one_trial, [*own, raw if own_batches else ()])
            return state | {n: v[0] if n in self._shared else v for n, v in changes.items()}

        return whole

    def _train_step(self, before: Tensors, raw: Any, index: Tensor, constants: Tensors) -> Tensors:
        network, variant = self._network, self.variant
        seed = backend.as_seed(constants["seed"] + ops.stack([0, index]))
        class_weights = constants["class_weights"] if variant.classes else None
        batch, drawn = network.prepared(before, self._is_plain, raw, seed, class_weights)
        state = before | drawn
        with self._as_one_trial(constants):
            if variant.devices:
                replicas = backend.Replicas(
                    network.model, network.sums, network.noise_names, variant.devices
                )
                gradients, changes = replicas.split(self._differentiate, state, batch)
            else:
                gradients, changes = self._differentiate(state, batch)
        state |= changes
        state |= self._penalized(state, batch, constants["l2"])
        if variant.l2:
            # Waiting for the penalty lets XLA update the kernels in place, and not in a copy.
            factor = 2 * constants["l2"] + 0 * state[TOTALS + "loss"]
            for name in network.kernels:
                decay = ops.cast(factor, state[name].dtype) * state[name]
                gradients[name] = gradients[name] + decay if name in gradients else decay
        if padding := self.padding:
            units = constants["units"]
            gradients = {n: padding.masked(n, g, units, variant.room) for n, g in gradients.items()}
        if variant.clip:
            norm = ops.sqrt(backend.add_n(list(map(_sum_of_squares, gradients.values()))))
            scale = ops.minimum(constants["clip_norm"] / norm, 1.0)
            gradients = {name: g * ops.cast(scale, g.dtype) for name, g in gradients.items()}
            state[GRADIENT_NORM] += backend.batch_size(batch.x) * norm
        state[STEPS] += 1
        rates = constants["rates"]
        settings = {name: constants[name] for name in ("momentum", "weight_decay", "optimizer")} | {
            "lr": backend.gather(rates, ops.minimum(index, backend.shape(rates)[0] - 1)),
            "steps": state[STEPS],
        }
        state |= self._updated(state, gradients, settings)
        return {name: value for name, value in state.items() if value is not before[name]}

    def _test_step(self, state: Tensors, raw: Any, index: Tensor, constants: Tensors) -> Tensors:
        network, flip = self._network, self._layout.flip
        batch, changes = network.prepared(state, self._is_plain, raw)
        with self._as_one_trial(constants):
            own = flip(self._of_network(state | changes))
            changes |= flip(network.test(own, batch, self._is_plain))
        return changes | self._penalized(state | changes, batch, constants["l2"])

    @contextmanager
    def _as_one_trial(self, constants: Tensors) -> Iterator[None]:
        """Within the block, the network has one trial's dropout rates and widths."""
        network, padding = self._network, self.padding
        units, room = constants["units"], self.variant.room
        real = padding.real_inputs(network.dropouts, units, room) if padding else None
        with (
            hashed_masks(network.dropouts, constants, real),
            taking_any_shape(network.model) if padding else nullcontext(),
        ):
            yield

    def _of_network(self, state: Tensors) -> Tensors:
        return {name: state[name] for name in self._network.initial}

    def _differentiate(self, state: Tensors, batch: Batch, share: Any = 1.0) -> tuple[Any, Any]:
        """One trial's gradients, of `share` times its loss, and the other changes to its state."""
        network, flip, state = self._network, self._layout.flip, self._of_network(state)
        is_live = self._is_plain and backend.HAS_LIVE_VARIABLES
        weights = {
            name: backend.stored(network.weights[name]) if is_live else state[name]
            for name in network.trainable
        }

        def measure(weights: Tensors) -> tuple[Tensor, Tensors]:
            return network.train(state if is_live else flip(state | weights), batch, self._is_plain)

        gradients, changes = backend.gradients(measure, weights, share)
        return gradients, flip(changes)

    def _penalized(self, state: Tensors, batch: Batch, l2: Tensor) -> Tensors:
        if not (self.variant.l2 and (kernels := self._network.kernels)):
            return {}
        squares = backend.add_n([_sum_of_squares(state[name]) for name in kernels])
        return self._network.measures.penalized(state, backend.batch_size(batch.x), l2 * squares)

    def _updated(self, state: Tensors, gradients: Tensors, settings: Tensors) -> Tensors:
        updated: Tensors = {}
        flip = self._layout.flip
        as_dtype: dict[Any, Tensors] = {}
        for name, gradient in gradients.items():
            if (dtype := gradient.dtype) not in as_dtype:
                as_dtype[dtype] = {key: ops.cast(value, dtype) for key, value in settings.items()}
            slots = {slot: state[_slot(slot, name)] for slot in self._optimizer.slots}
            weight, slots = self._optimizer.update(state[name], gradient, slots, as_dtype[dtype])
            if constraint := self._network.variables[name].constraint:
                weight = flip({name: constraint(flip({name: weight})[name])})[name]
            updated |= {name: weight} | {_slot(slot, name): value for slot, value in slots.items()}
        return updated


def _sum_of_squares(tensor: Tensor) -> Tensor:
    squares = tensor * tensor
    if squares.ndim > 1:
        squares = ops.sum(squares, -1)  # faster than all the axes at once
    return ops.cast(ops.sum(squares), "float32")


def _slot(slot: str, weight: str) -> str:
    return f"{OPTIMIZER}{slot}/{weight}"

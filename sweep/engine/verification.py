"""Checks a fast path against plain Keras on one batch, before it trains a network.

The reference takes the step as Keras does, with Keras's own losses: on TensorFlow, eagerly and on
the model's own variables. A program must give the same outputs, loss, metrics and next state. If it
does not, the network trains on a slower path:

- "plain" is the reference's steps in a traced loop, which is how `model.fit` runs.
- "eager" runs them one operation at a time, for what cannot be traced.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sweep.engine.backends.chosen import backend
from sweep.engine.batches import Batches, Seed
from sweep.engine.heads import SEEN
from sweep.engine.network import Network
from sweep.engine.places import Member, Places
from sweep.engine.probing import cause_of, is_half_precision
from sweep.engine.program import STEPS, Path, Program, Variant
from sweep.engine.variables import OPTIMIZER, Tensors
from sweep.errors import is_out_of_memory
from sweep.store.weights import WEIGHTS, Arrays

# Each setting is large enough to show in the result, and too small to hide the gradient.
_SETTINGS = {"momentum": 0.5, "weight_decay": 1e-3, "l2": 1e-4, "clip_norm": 1.0}
_RATE = 0.1
# How far a figure and an update may be off, as a share. An update has more room, since rounding
# can put one activation on the other side of a ReLU's kink. A GPU's products keep 10 bits.
_TOLERANCES = {"CPU": (1e-4, 1e-2), "GPU": (5e-3, 5e-2), "half": (3e-2, 2e-1)}


class Verdict(NamedTuple):
    """The path that a network needs for one variant of a program."""

    path: Path
    reason: str = ""  # why that is not the fast one
    draws: bool = False  # whether it draws from a generator whose state no variable holds


class _Outcome(NamedTuple):
    figures: Arrays  # outputs, losses and metrics
    state: Arrays


@dataclass
class Check:
    """One step of training and one of validation for `network`, to be taken on several paths.

    The training step has the shapes of the real ones, so that nothing is compiled twice.
    """

    network: Network
    optimizer: str
    program_for: Callable[[Variant], Program]
    batches_for: Callable[[Seed], Batches]
    validation: Batches
    rate_steps: int  # how many learning rates an epoch has
    class_weights: np.ndarray
    seed: int

    def judge(self, fast: Program) -> Verdict:
        """The fastest path on which the network does what it does in Keras."""
        if self.network.runs_eagerly:
            return Verdict("eager", "it is compiled with run_eagerly", draws=True)
        self._batch, self._validation_batch = self.batches_for(0).first(), self.validation.first()
        self._start = self._generic_state(fast)
        if not backend.HAS_LIVE_VARIABLES:
            return self._judge_pure(fast)
        eager = self.program_for(fast.variant.on("eager"))
        with backend.noting_draws() as draws:
            reference = self._run(eager)
        if draws:
            reason = f"it draws from the backend's own generator, with {draws[0]}"
        elif not self.network.is_pure:
            reason = "it uses variables that Keras does not track"
        elif not (reason := self._fault(self._comparable(fast, reference), reference)):
            return Verdict("fast")
        if fast.variant.stacked:
            return Verdict("plain", reason)
        try:
            variant = fast.variant.on("plain", self.seed if draws else None)
            plain = self._run(self.program_for(variant))
        except Exception as error:
            return Verdict("eager", f"it cannot be traced: {cause_of(error)}", draws=True)
        if (draws or self._difference(reference, plain)) and not self._repeats(eager):
            return Verdict("eager", "it draws or counts in Python, which a trace freezes", True)
        return Verdict("plain", reason, bool(draws))

    def _judge_pure(self, fast: Program) -> Verdict:
        """`judge` for a backend on which Keras traces a pure function too, so that only a stack or
        padding can make a difference.
        """
        if problem := self.network.problem:
            return Verdict("eager", f"it cannot be traced: {cause_of(problem)}", draws=True)
        if not (fast.variant.stacked or fast.variant.room):
            return Verdict("fast")
        plain = replace(fast.variant.on("plain"), optimizers=(self.optimizer,))
        reason = self._fault(fast, self._run(self.program_for(plain)))
        return Verdict("plain" if reason else "fast", reason)

    def allows_wider(self, program: Program, wide: Batches, factor: int) -> bool:
        """Whether the `wide` batches, `factor` times as large, validate to the same figures."""
        self._start = self._generic_state(program)
        try:
            places, state = self._placed(program)
            expected, found = (
                places.validate(state, batches)[1][-1].results
                for batches in (self.validation.first(factor), wide.first())
            )
        except Exception:
            return False
        share = self._tolerances()[0] / 10
        return all(np.isclose(found[name], expected[name], share, 1e-7) for name in expected)

    def _generic_state(self, program: Program) -> Arrays:
        """A state from which any difference shows. Weights of zero would hide some, and so would an
        optimizer's first step, which goes by the gradient's sign alone.
        """
        state, generator = program.initial(self.network, self.optimizer), np.random.default_rng(0)
        for name, array in state.items():
            if name in self.network.trainable and array.size and array.min() == array.max():
                size = 0.2 / np.sqrt(np.prod(array.shape[:-1]))
                noise = size * (generator.random(array.shape, np.float32) - 0.5)
                state[name] = np.asarray(array + noise, array.dtype)
            elif name.startswith(OPTIMIZER + "squares/"):
                state[name] = np.broadcast_to(array.dtype.type(1), array.shape)
        return state | {STEPS: np.array(10_000)}

    def _comparable(self, fast: Program, reference: _Outcome) -> Program:
        """`fast`, but on one device if each of several would draw noise of its own."""
        names, start = self.network.noise_names, self._start
        if fast.variant.devices and any((reference.state[n] != start[n]).any() for n in names):
            return self.program_for(replace(fast.variant, devices=()))
        return fast

    def _fault(self, program: Program, reference: _Outcome) -> str:
        """Why `program` cannot be trusted, or else an empty string."""
        if not np.isfinite(reference.figures["loss"]):
            return "its loss is not finite, so nothing can be compared"
        try:
            name = self._difference(reference, self._run(program))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return f"the fast path fails: {cause_of(error)}"
        return name and f"the fast path and Keras differ in {name}"

    def _repeats(self, eager: Program) -> bool:
        outcomes = []
        for _ in range(2):
            backend.set_seed(self.seed, restart=True)
            outcomes.append(self._run(eager))
        return not self._difference(*outcomes)

    def _placed(self, program: Program) -> tuple[Places, Tensors]:
        """A stack and its state, with the checked trial last so that mixing up places shows."""
        count = program.variant.width or 2 if program.variant.stacked else 1
        member = Member(self.network, _SETTINGS | {"optimizer": self.optimizer})
        places = Places(program, [member] * count)
        return places, places.pack([{}] * (count - 1) + [self._start])

    def _run(self, program: Program) -> _Outcome:
        places, state = self._placed(program)
        rates, seeds = np.full((self.rate_steps, len(places)), _RATE), [np.zeros(2, np.int32)]
        constants = places.constants(rates, seeds * len(places), self.class_weights)
        batch = self._batch
        if program.variant.own_batches:
            batch = self.batches_for((*[1] * (len(places) - 1), 0)).first()
        try:
            *_, pause = program.training(self.batches_for(0)).run(batch, 0, 0, state, constants)
            program.testing(self.validation)  # traced for the real batches, whose shapes may vary
            after = places.unpack(pause.state)[-1]
            figures = self.network.results(after)
            results, seen = places.validate(state, self._validation_batch)[1][-1]
        finally:
            if program.variant.path != "fast" and backend.HAS_LIVE_VARIABLES:
                self.network.assign(self.network.initial)
        figures |= {f"val_{name}": value for name, value in results.items()}
        return _Outcome(
            seen[-1] | {name: np.array(value) for name, value in figures.items()},
            {name: array for name, array in after.items() if name not in self.network.sums},
        )

    def _tolerances(self) -> tuple[float, float]:
        is_half = is_half_precision(self.network.model)
        return _TOLERANCES["half" if is_half else backend.find_device().kind]

    def _difference(self, expected: _Outcome, found: _Outcome) -> str:
        """The name of the first thing that differs by more than rounding, or else nothing."""
        of_figure, of_update = self._tolerances()
        is_coarse = of_figure > _TOLERANCES["CPU"][0]
        for name, value in expected.figures.items():
            if is_coarse and not (name.startswith(SEEN) or name.endswith("loss")):
                continue  # rounding may settle a near tie the other way, and move an accuracy
            if not _distance(found.figures[name], value) <= of_figure * _size(value) + 1e-6:
                return "its outputs" if name.startswith(SEEN) else name
        updates = {
            name: _distance(value, self._start[name]) for name, value in expected.state.items()
        }
        # A gradient that should be zero, such as a bias's before a normalization, is all rounding.
        least = of_figure * max(updates[name] for name in self.network.trainable)
        for name, value in expected.state.items():
            room = of_update * updates[name] + 1e-6 * _size(value) + 10 * least
            is_exact = value.dtype.kind in "biu"
            if not _distance(found.state[name], value) <= (0 if is_exact else room):
                return name.removeprefix(WEIGHTS)
        return ""


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    if first.shape != second.shape:
        return np.inf
    if first.dtype.kind in "biu":
        return float(np.count_nonzero(first != second))
    if not np.isfinite(distance := np.linalg.norm((first - second).astype("f4", copy=False))):
        first, second = (
            np.nan_to_num(a.astype(float), False, 1e30, 2e30, -2e30) for a in (first, second)
        )
        distance = np.linalg.norm(first - second)
    return float(distance)


def _size(array: np.ndarray) -> float:
    return float(np.linalg.norm(array[np.isfinite(array)].astype("f4", copy=False)))

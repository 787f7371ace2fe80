"""How many trials of a network to stack, going by its size and the device.

Nothing here is timed: the same network, data and device always get the same answer.
"""

import copy
from typing import Any, NamedTuple, Self

WIDEST = {"CPU": 64, "GPU": 1024}
_NARROWEST = {"CPU": 8, "GPU": 2}  # a network with room for fewer keeps the device busy alone
# The weights and activations of a whole stack's step. On a CPU, about what the caches hold.
_STACK_NUMBERS = {"CPU": 2**19 + 2**16, "GPU": 2**28}
_BYTES_EACH = 64  # with the optimizer's slots, the gradient, and the state before and after
_COMPILE_NUMBERS = {"CPU": 2 * 10**8, "GPU": 10**11}  # updated in the time of one compilation


class Device(NamedTuple):
    """What a worker trains on."""

    kind: str  # CPU or GPU
    names: tuple[str, ...] = ()  # if there are several
    memory: float = float("inf")  # in bytes, where it is known


class BasePlan:
    """What a backend has seen in the forward pass of a network with so many `parameters`.

    Attributes:
        problem: Why the pass cannot be traced, if it cannot.
        is_dense: Whether it is only matrix products and cheap arithmetic.
        can_stack: Whether the backend can map it over a stack.
        used, written: The backend's own variables that it touches beside the state.
    """

    problem: Exception | None = None
    is_dense = can_stack = False
    _is_fused = True  # whether a stack's step is compiled as a whole
    _activations = 0.0  # for one example

    def __init__(self, parameters: int, device: Device) -> None:
        self._parameters, self._device = parameters, device
        self.used: list[Any] = []
        self.written: list[Any] = []

    def resized(self, parameters: int, units: float) -> Self:
        """The plan of the same layers with these `parameters`, and so many times the `units`."""
        plan = copy.copy(self)
        plan._parameters, plan._activations = parameters, self._activations * units
        return plan

    def width(self, batch_size: int) -> int:
        """The best number of trials for a stack."""
        kind = self._device.kind
        room = min(_STACK_NUMBERS[kind], self._device.memory / _BYTES_EACH)
        room /= 1 if self._is_fused else 4  # unfused steps need more
        width = min(int(room // self.numbers(batch_size)), WIDEST[kind])
        return width if self._gains_from_stacks() and width >= _NARROWEST[kind] else 1

    def spare_width(self, batch_size: int, steps: int) -> float:
        """How many idle places a stack can carry for these `steps`, at less cost than compiling a
        narrower stack.
        """
        return _COMPILE_NUMBERS[self._device.kind] / (steps * self.numbers(batch_size))

    def numbers(self, batch_size: int) -> float:
        """The weights and activations that one trial's step goes through."""
        return max(self._parameters + batch_size * self._activations, 1)

    def _gains_from_stacks(self) -> bool:
        return self.is_dense

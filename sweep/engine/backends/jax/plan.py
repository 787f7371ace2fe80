"""Whether a network gains from stacking, going by the operations in its trace."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from sweep.engine.backends.jax.operations import find_device
from sweep.engine.plan import BasePlan

_PRODUCTS = ("dot_general", "conv_general_dilated")
_NOT_DENSE = ("conv_general", "reduce_window", "scan", "while")


class Plan(BasePlan):
    """Traces `forward`, a network's training pass. Unless the network `is_stock`, a second trace
    shows whether it has state in Python.
    """

    _convolves = False

    def __init__(
        self, forward: Callable[..., Any], state: Any, sample: Any, parameters: int, is_stock: bool
    ) -> None:
        super().__init__(parameters, find_device())
        try:
            # A new function each time, or JAX would reuse the trace.
            first, *again = (
                jax.make_jaxpr(lambda *given: forward(*given))(state, sample)
                for _ in range(1 if is_stock else 2)
            )
        except Exception as error:
            self.problem = error
            return
        if again and not _are_same(first, again[0]):
            self.problem = ValueError("it draws or counts in Python, which a trace would freeze")
            return
        operations = list(_operations(first.jaxpr))
        self.can_stack = True
        self._convolves = any(op.primitive.name == _PRODUCTS[1] for op, _ in operations)
        self.is_dense = not any(op.primitive.name.startswith(_NOT_DENSE) for op, _ in operations)
        sizes = (
            op.outvars[0].aval.size * n for op, n in operations if op.primitive.name in _PRODUCTS
        )
        self._activations = sum(sizes) / len(jax.tree.leaves(sample)[0])

    def options(
        self, examples: Any, batch_size: int, steps: float, width: int, is_stacked: bool
    ) -> dict[str, Any]:
        own_graph = self._device.kind == "CPU" and self._convolves
        return {"width": width if is_stacked else None, "own_graph": own_graph}

    def _gains_from_stacks(self) -> bool:
        return self.is_dense or self._device.kind == "GPU"


def _operations(jaxpr: Any, times: int = 1) -> Iterator[tuple[Any, int]]:
    """Each operation at any depth, and how many times it runs."""
    for operation in jaxpr.eqns:
        yield operation, times
        for inner in (part for part in jax.tree.leaves(operation.params) if hasattr(part, "eqns")):
            yield from _operations(inner, times * operation.params.get("length", 1))


def _are_same(first: Any, second: Any) -> bool:
    constants = zip(first.consts, second.consts, strict=False)
    texts = [re.sub(r"0x\w+", "", str(trace)) for trace in (first, second)]  # less the addresses
    return texts[0] == texts[1] and all(np.array_equal(*pair, equal_nan=True) for pair in constants)

"""An epoch's steps as one XLA program, on arrays that stay on the device."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sweep.data.splits import is_stream
from sweep.engine.backends.jax.operations import find_device
from sweep.engine.batches import ArrayBatches, Batches, Chunk
from sweep.engine.loop import ChunkedLoop, Step
from sweep.errors import InputError

batches_of = ArrayBatches


def to_device(arrays: Any) -> Any:
    """The arrays on the device. Those that would fill half of its memory stay where they are."""
    leaves = jax.tree.leaves(arrays)
    if is_stream(arrays) or any(array.dtype.kind not in "biuf" for array in leaves):
        kind = "a tf.data.Dataset or examples of varying length" if is_stream(arrays) else "text"
        raise InputError(
            f"`backend: jax` cannot train on {kind}. Return arrays of numbers from load(), or use "
            "`backend: tensorflow`.",
            ("backend",),
        )
    fits = sum(array.nbytes for array in leaves) <= find_device().memory / 2
    return jax.device_put(arrays) if fits else arrays


def first_examples(examples: Any, count: int) -> Any:
    return jax.tree.map(lambda array: jnp.asarray(array[:count]), examples)


class OwnGraph(partial):
    """A step that Python calls for each batch. On a CPU, XLA runs a convolution's gradients many
    times slower inside a loop of its own.
    """


class Loop(ChunkedLoop):
    """Compiles `step` at its first use with each shape. Entries of the `state` whose shape ends in
    None are only written by a step, and take the shape that it gives them.
    """

    _rows: tuple[Any, Any] = (None, None)  # the latest table, and its copy on the device

    def __init__(
        self, step: Step, batches: Batches, state: Any, constants: Any, *, eager: bool, **_: Any
    ) -> None:
        self._outputs = {name for name, shape in state.items() if shape[-1:] == (None,)}
        # Its own jit lets the two uses of the step share one trace.
        self._step, self.runs_ahead = (step, False) if eager else (jax.jit(step), True)
        is_stepwise = eager or isinstance(step, OwnGraph)
        self._traced = None if is_stepwise else jax.jit(self._run_traced)

    def _take(self, chunk: Chunk, first: int, state: Any, constants: Any) -> tuple[Any, Any]:
        (tensors, rows, start), steps, state = chunk.source, chunk.steps, self._given(state)
        if not isinstance(jax.tree.leaves(tensors)[0], jax.Array):  # so each batch must travel
            row, steps = rows[start], 1
            tensors = jax.tree.map(lambda array: array[row.ravel()], tensors)
            rows, start = np.arange(row.size, dtype=np.int32).reshape(1, *row.shape), 0
        if self._traced:
            if rows is not self._rows[0]:  # a pass's table travels once, for all of its chunks
                self._rows = (rows, jax.device_put(rows))
            return self._traced(state, constants, (tensors, self._rows[1], start), first, steps)
        state, constants = jax.tree.map(jnp.asarray, (state, constants))
        for index, row in enumerate(rows[start : start + steps], first):
            state = self._step(state, _gather(tensors, row), np.int32(index), constants)
        return steps, state

    def _given(self, state: Any) -> Any:
        return {name: value for name, value in state.items() if name not in self._outputs}

    def _run_traced(self, state: Any, constants: Any, source: Any, first: Any, steps: Any) -> Any:
        tensors, rows, start = source

        def body(done: Any, state: Any) -> Any:
            batch = _gather(tensors, rows[start + done])
            after = self._step(self._given(state), batch, jnp.int32(first + done), constants)
            return {n: v.astype(state[n].dtype) if n in state else v for n, v in after.items()}

        if self._outputs:
            shapes = jax.eval_shape(body, 0, state)
            state = state | {name: jnp.zeros_like(shapes[name]) for name in self._outputs}
        return steps, jax.lax.fori_loop(0, steps, body, state)


@jax.jit
def _gather(tensors: Any, rows: Any) -> Any:
    return jax.tree.map(lambda tensor: tensor.at[rows].get(mode="promise_in_bounds"), tensors)

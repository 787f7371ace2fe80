"""An epoch's steps as one TensorFlow graph."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.engine.backends.tensorflow.operations import shaped_like, trace
from sweep.engine.batches import Chunk
from sweep.engine.loop import ChunkedLoop, Step
from sweep.internals.tensorflow import call_unchecked


class Loop(ChunkedLoop):
    """Traces `step` once, for every batch size and epoch.

    `state` and `constants` are structures of TensorSpecs; a step that keeps its state in variables
    leaves them out. `relayout` converts the state on its way into the loop and back out of it.
    `inline` runs a graph of small CPU operations on the caller's thread, which has less overhead.
    `eager` traces nothing, and calls `step` for each batch.
    """

    def __init__(
        self,
        step: Step,
        batches: Any,
        state: Any = (),
        constants: Any = (),
        *,
        relayout: Callable[[Any], Any] = lambda state: state,
        xla: bool = False,
        inline: bool = False,
        eager: bool = False,
    ) -> None:
        self._signature = (state, constants, batches.signature(), *[tf.TensorSpec((), "int32")] * 2)
        self._inline, self._eager = inline, eager

        def run(*flat: Any) -> list[tf.Tensor]:
            state, constants, source, first, steps = tf.nest.pack_sequence_as(self._signature, flat)

            def body(state: Any, batch: Any, done: tf.Tensor) -> Any:
                after = step(state, batch, first + done, constants)
                return after if eager else tf.nest.map_structure(shaped_like, after, state)

            done, state = batches.repeat(body, relayout(state), source, steps)
            return [done, *tf.nest.flatten(relayout(state))]

        specs = tf.nest.flatten(self._signature)
        with self._executor():
            self._plain = plain = run if eager else trace(run, *specs)
        self._full = trace(lambda *flat: plain(*flat), *specs, xla=True) if xla else plain

    def _take(self, chunk: Chunk, first: int, state: Any, constants: Any) -> tuple[Any, Any]:
        arguments = (state, constants, chunk.source, np.int32(first), np.int32(chunk.steps))
        # XLA would compile all over again for the one short batch.
        function = self._plain if chunk.short else self._full
        flat = list(
            map(_as_argument, tf.nest.flatten(arguments, expand_composites=not self._eager))
        )
        with self._executor() if function is self._plain else nullcontext():
            done, *flat = function(*flat) if self._eager else call_unchecked(function, flat)
        return done, tf.nest.pack_sequence_as(self._signature[0], flat)

    def _executor(self) -> AbstractContextManager[Any]:
        if self._inline:
            return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
        return nullcontext()


def _as_argument(value: Any) -> Any:
    return tf.constant(value) if isinstance(value, np.ndarray | np.generic) else value

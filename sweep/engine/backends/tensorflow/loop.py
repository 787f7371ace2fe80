"""An epoch's steps as one compiled loop, run in chunks short enough to heed Ctrl-C."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep.engine.backends.tensorflow.batches import Batches
from sweep.engine.backends.tensorflow.operations import trace
from sweep.internals.tensorflow import call_unchecked

CHUNK_SECONDS = 0.25

# (state, batch, the step's place in its epoch, constants) -> state
Step = Callable[[Any, Any, tf.Tensor, Any], Any]


class Pause(NamedTuple):
    """Where a Loop stands after a chunk of steps, when a trial may save or stop."""

    state: Any
    steps: int  # done so far in this epoch
    is_last: bool


class Loop:
    """Traces `step` once, for every batch size and epoch.

    `state` and `constants` are structures of TensorSpecs; a step that keeps its state in variables
    leaves them out. `relayout` converts the state on its way into the loop and back out of it.
    `inline` runs a graph of small CPU operations on the caller's thread, which has less overhead.
    `eager` traces nothing, and calls `step` for each batch.
    """

    def __init__(
        self,
        step: Step,
        batches: Batches,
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
        self._chunk_steps = 1  # it grows once their speed is known

        def run(*flat: Any) -> list[tf.Tensor]:
            state, constants, source, first, steps = tf.nest.pack_sequence_as(self._signature, flat)

            def body(state: Any, batch: Any, done: tf.Tensor) -> Any:
                after = step(state, batch, first + done, constants)
                return after if eager else tf.nest.map_structure(_shaped_like, after, state)

            done, state = batches.repeat(body, relayout(state), source, steps)
            return [done, *tf.nest.flatten(relayout(state))]

        specs = tf.nest.flatten(self._signature)
        with self._executor():
            self._plain = plain = run if eager else trace(run, *specs)
        self._full = trace(lambda *flat: plain(*flat), *specs, xla=True) if xla else plain

    def run(
        self,
        batches: Batches,
        epoch: int,
        step: int = 0,
        state: Any = (),
        constants: Any = (),
        one_by_one: bool = False,
    ) -> Iterator[Pause]:
        """Runs the rest of the epoch that follows `epoch` whole ones, from `step`.

        The result does not depend on where the chunks end. With `one_by_one`, each is one step.
        """
        more = True
        while more:
            most = self._chunk_steps if batches.steps is None else batches.steps - step
            chunk = batches.chunk(epoch, step, 1 if one_by_one else min(most, self._chunk_steps))
            arguments = (state, constants, chunk.source, np.int32(step), np.int32(chunk.steps))
            started = time.perf_counter()
            # XLA would compile all over again for the one short batch.
            function = self._plain if chunk.short else self._full
            flat = tf.nest.flatten(arguments, expand_composites=not self._eager)
            flat = list(map(_as_argument, flat))
            with self._executor() if function is self._plain else nullcontext():
                done, *flat = function(*flat) if self._eager else call_unchecked(function, flat)
            done = int(done)
            self._pace(done, time.perf_counter() - started)
            state, step = tf.nest.pack_sequence_as(self._signature[0], flat), step + done
            more = batches.advance(step, done, chunk.steps)
            yield Pause(state, step, not more)

    def _pace(self, steps: int, seconds: float) -> None:
        if steps == self._chunk_steps or seconds > CHUNK_SECONDS:
            self._chunk_steps = max(int(steps * CHUNK_SECONDS / seconds), 1)

    def _executor(self) -> AbstractContextManager[Any]:
        if self._inline:
            return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
        return nullcontext()


def _shaped_like(tensor: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    return tensor if tensor.shape == model.shape else tf.ensure_shape(tensor, model.shape)


def _as_argument(value: Any) -> Any:
    return tf.constant(value) if isinstance(value, np.ndarray | np.generic) else value

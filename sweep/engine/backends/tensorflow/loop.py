"""An epoch's steps as one compiled loop, run in chunks short enough to heed Ctrl-C."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep.engine.backends.tensorflow.batches import Batches

_CHUNK_SECONDS = 0.25

# (state, batch, the step's place in its epoch, constants) -> state
Step = Callable[[Any, Any, tf.Tensor, Any], Any]


class Chunk(NamedTuple):
    state: Any
    steps: int  # done so far in this epoch
    is_last: bool


class Loop:
    """Traces `step` once, for every batch size and epoch.

    `state` and `constants` are structures of TensorSpecs; a step that keeps its state in variables
    leaves them out. `relayout` converts the state on its way into the loop and back out of it.
    `inline` runs a graph of small CPU operations on the caller's thread, which has less overhead.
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
    ) -> None:
        self._signature = (state, constants, batches.signature(), *[tf.TensorSpec((), "int32")] * 2)
        self._inline = inline
        self._chunk = 1  # in steps; it grows once their speed is known

        def run(*flat: Any) -> list[tf.Tensor]:
            state, constants, source, first, steps = tf.nest.pack_sequence_as(self._signature, flat)

            def body(state: Any, batch: Any, done: tf.Tensor) -> Any:
                after = step(state, batch, first + done, constants)
                return tf.nest.map_structure(_shaped_like, after, state)

            done, state = batches.repeat(body, relayout(state), source, steps)
            return [done, *tf.nest.flatten(relayout(state))]

        specs = tf.nest.flatten(self._signature)
        with self._executor():
            plain = tf.function(run, autograph=False).get_concrete_function(*specs)
        self._plain = self._full = plain
        if xla:
            compiled = tf.function(lambda *flat: plain(*flat), autograph=False, jit_compile=True)
            self._full = compiled.get_concrete_function(*specs)

    def run(
        self, batches: Batches, epoch: int, step: int = 0, state: Any = (), constants: Any = ()
    ) -> Iterator[Chunk]:
        """Runs the rest of the epoch that follows `epoch` whole ones, from `step`.

        The result does not depend on where the chunks end.
        """
        more = True
        while more:
            most = self._chunk if batches.steps is None else batches.steps - step
            piece = batches.piece(epoch, step, min(most, self._chunk))
            arguments = (state, constants, piece.source, np.int32(step), np.int32(piece.steps))
            started = time.perf_counter()
            # XLA would compile all over again for the one short batch.
            function = self._plain if piece.short else self._full
            with self._executor() if function is self._plain else nullcontext():
                # A plain call checks every argument's type, which can take longer than an epoch.
                tensors = list(
                    map(_as_argument, tf.nest.flatten(arguments, expand_composites=True))
                )
                done, *flat = function._call_flat(tensors, function.captured_inputs)
            done = int(done)
            self._pace(done, time.perf_counter() - started)
            state, step = tf.nest.pack_sequence_as(self._signature[0], flat), step + done
            more = batches.advance(step, done, piece.steps)
            yield Chunk(state, step, not more)

    def _pace(self, steps: int, seconds: float) -> None:
        if steps == self._chunk or seconds > _CHUNK_SECONDS:
            self._chunk = max(int(steps * _CHUNK_SECONDS / seconds), 1)

    def _executor(self) -> AbstractContextManager[Any]:
        if self._inline:
            return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
        return nullcontext()


def _shaped_like(tensor: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    return tensor if tensor.shape == model.shape else tf.ensure_shape(tensor, model.shape)


def _as_argument(value: Any) -> Any:
    return tf.constant(value) if isinstance(value, np.ndarray | np.generic) else value

"""An epoch's steps as one compiled loop, run in chunks short enough to heed Ctrl-C."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sweep.engine.batches import Batches, Chunk

CHUNK_SECONDS = 0.25

# (state, batch, the step's place in its epoch, constants) -> state
Step = Callable[[Any, Any, Any, Any], Any]


class Pause(NamedTuple):
    """Where a Loop stands after a chunk of steps, when a trial may save or stop."""

    state: Any
    steps: int  # done so far in this epoch
    is_last: bool


class ChunkedLoop(ABC):
    """What the backends' loops share. Each takes a chunk's steps in its own way."""

    runs_ahead = False  # whether `_take` returns while the device is still at work
    _chunk_steps = 1  # it grows once their speed is known

    def run(
        self,
        batches: Batches,
        epoch: int,
        step: int = 0,
        state: Any = (),
        constants: Any = (),
        one_by_one: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> Iterator[Pause]:
        """Runs the rest of the epoch that follows `epoch` whole ones, from `step`.

        The result does not depend on where the chunks end. With `one_by_one`, each is one step.
        `meanwhile` is called once the first is under way.
        """
        more = True
        while more:
            most = self._chunk_steps if batches.steps is None else batches.steps - step
            chunk = batches.chunk(epoch, step, 1 if one_by_one else min(most, self._chunk_steps))
            started = time.perf_counter()
            done, state = self._take(chunk, step, state, constants)
            if meanwhile:
                meanwhile()
            done, seconds = int(done), time.perf_counter() - started
            if not meanwhile and (done == self._chunk_steps or seconds > CHUNK_SECONDS):
                self._chunk_steps = max(int(done * CHUNK_SECONDS / seconds), 1)
            step, meanwhile = step + done, None
            more = batches.advance(step, done, chunk.steps)
            yield Pause(state, step, not more)

    @abstractmethod
    def _take(self, chunk: Chunk, first: int, state: Any, constants: Any) -> tuple[Any, Any]:
        """Takes a chunk's steps, from step `first`. Gives how many there were, and the state."""

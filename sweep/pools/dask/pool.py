"""The coordinator's Pool for a cluster: a plain, blocking face on the hub's event loop."""

import asyncio
import logging
import queue
import shutil
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client
from distributed.utils import silence_logging_cmgr

from sweep.errors import SweepError
from sweep.pools.dask.connection import connected
from sweep.pools.dask.expectations import Expectations
from sweep.pools.dask.hub import Hub
from sweep.pools.dask.messages import Batch, Replace
from sweep.pools.dask.shares import Limits
from sweep.protocol import Assignment, Died, Idle
from sweep.store.checkpoints import list_checkpoints
from sweep.worker.setup import Setup

_CLOSING_SECONDS = 30
_LOSSES = 5  # of one trial's machine with no new checkpoint, before the trial is suspected


class ClusterPool:
    def __init__(
        self,
        setup: Setup,
        trials: int,
        client: Client | None,
        say: Callable[[str], None],
        folder: Path,
    ) -> None:
        """`folder` is made for this run's leases and credentials, and goes with it."""
        self._setup, self._say = setup, say
        self._inbox: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        self._error: BaseException | None = None
        self._assignments: dict[int, Assignment] = {}
        self._losses: Counter[tuple[Any, ...]] = Counter()
        self._folder = folder
        folder.mkdir()

        self._limits, self._jobs = Limits(trials, setup.spec.workers), None
        if client is None and "slurm" in (setup.spec.cluster or {}):
            from sweep.pools.slurm.jobs import plan_jobs

            self._jobs = plan_jobs(setup.spec)
            self._limits = Limits(trials, self._jobs.workers, self._jobs.each)
        # Dask's own setting for how long a machine has to answer.
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        expected = Expectations.here(setup, self._folder)
        self._hub = Hub(setup, expected, self._limits, self._patience, self._inbox.put)

        self._closing, self._closed = asyncio.Event(), threading.Event()
        if client is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._run_own_loop, daemon=True).start()
        else:
            self._loop = client.loop.asyncio_loop  # type: ignore[union-attr]
            # Kept, since the loop holds its tasks only weakly.
            self._running = asyncio.run_coroutine_threadsafe(self._run(client), self._loop)

    @property
    def size(self) -> int:
        """Queued jobs count, so that the first to start does not take every trial."""
        planned = min(self._jobs.workers, self._limits.trials) if self._jobs else 0
        return max(self._hub.size, planned)

    def poll(self, timeout: float, workload: object) -> list[tuple[int, Any]]:
        try:
            batch = self._inbox.get(timeout=timeout)
        except queue.Empty:
            if self._error:
                raise self._error from None
            if not self._loop.is_running():
                raise SweepError("The Dask client was closed. Run again to carry on.") from None
            return []
        for _ in range(self._inbox.qsize()):
            batch += self._inbox.get()
        messages = []
        for slot, message in batch:
            if slot is None:
                self._say(message)
                continue
            if isinstance(message, Died) and (assignment := self._assignments.pop(slot, None)):
                message = self._count_loss(message, assignment)
            elif isinstance(message, Idle):
                self._assignments.pop(slot, None)
            messages.append((slot, message))
        return messages

    def send(self, slot: int, message: Any) -> None:
        if isinstance(message, Assignment):
            self._assignments[slot] = message
        with suppress(RuntimeError):  # the loop has ended, and `poll` will say why
            self._loop.call_soon_threadsafe(self._hub.send, slot, message)

    def replace(self, slot: int) -> None:
        self._assignments.pop(slot, None)
        self.send(slot, Replace())

    def lag(self, slot: int) -> float:
        return self._hub.lag(slot)

    def close(self) -> None:
        if self._loop.is_running():
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._closing.set)
                self._closed.wait(_CLOSING_SECONDS)
        # Renamed first, or a relay that is only now ending could mark its lease meanwhile.
        with suppress(OSError):
            shutil.rmtree(self._folder.rename(f"{self._folder}-ended"))

    def _count_loss(self, died: Died, assignment: Assignment) -> Died:
        """A trial that brings its machine down, or outlasts every job, must not go on for ever."""
        places = []
        for member in assignment.trials:
            saved = list_checkpoints(self._setup.paths.trial(member.name))
            places.append((member.number, *[(c.epoch, c.step) for c in saved[-1:]]))
        self._losses.update(places)
        losses = max(self._losses[place] for place in places)
        if died.is_crash or losses < _LOSSES:
            return died
        cure = "Give it more memory or time, or save more often"
        return Died(f"was lost {losses} times without a new checkpoint. {cure}")

    def _run_own_loop(self) -> None:
        # What matters reaches the user in our words. Dask's would tear up the live view.
        with (
            silence_logging_cmgr(logging.CRITICAL + 1),
            asyncio.Runner(loop_factory=lambda: self._loop) as runner,
        ):
            self._loop.set_exception_handler(lambda *_: None)
            runner.run(self._run(None))

    async def _run(self, client: Client | None) -> None:
        serving = asyncio.ensure_future(self._serve(client))
        closing = asyncio.ensure_future(self._closing.wait())
        await asyncio.wait([serving, closing], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        try:
            await serving
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self._error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        await closing
        self._closed.set()

    async def _serve(self, client: Client | None) -> None:
        if client is not None:
            await self._hub.watch(client, is_replenished=False)
        elif self._jobs is None:
            async with connected(str((self._setup.spec.cluster or {})["dask"])) as client:
                await self._hub.watch(client, is_replenished=False)
        else:
            from sweep.pools.slurm.fleet import Fleet

            fleet = Fleet(self._setup, self._jobs, self._folder, self._hub)
            async with (
                fleet.scheduler(self._patience) as address,
                connected(address, fleet.security) as client,
                asyncio.TaskGroup() as group,
            ):
                group.create_task(self._hub.watch(client, is_replenished=True))
                group.create_task(fleet.tend(self._limits.trials, 2 * self._patience))

"""The coordinator's Pool for a cluster: a plain, blocking face on the hub's event loop."""

import asyncio
import logging
import os
import queue
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import assert_never

import dask
from dask.utils import parse_timedelta
from distributed import Client
from distributed.utils import silence_logging_cmgr

from sweep.errors import SweepError
from sweep.pools.base import CLUSTER_FOLDER, Messages, Workload
from sweep.pools.dask.connection import connected
from sweep.pools.dask.expectations import Expectations
from sweep.pools.dask.hub import Hub, Leaving
from sweep.pools.dask.shares import Limits
from sweep.protocol import Died, ToWorker
from sweep.store.checkpoints import list_checkpoints
from sweep.store.state import TrialState
from sweep.worker.setup import Setup

_CLOSING_SECONDS = 30
_LOSSES = 5  # of one trial's machine with no new checkpoint, before the trial is suspected


class ClusterPool:
    """The Pool of `client`'s cluster, or else of the scheduler that the sweep file names.

    `say` shows the user a line. The `async` methods run on the event loop, in another thread.
    """

    def __init__(
        self, setup: Setup, limits: Limits, say: Callable[[str], None], client: Client | None = None
    ) -> None:
        self._setup, self._say, self._client = setup, say, client
        # The attempts that were lost at each place, since all the ranks of one may go together.
        self._losses: defaultdict[tuple[object, ...], set[int]] = defaultdict(set)
        self._folder = setup.paths.root / f"{CLUSTER_FOLDER}{os.urandom(6).hex()}"
        self._folder.mkdir()
        # Dask's own setting for how long a machine has to answer.
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._hub = Hub(setup, Expectations.here(setup, self._folder), limits, self._patience)
        self._closing = asyncio.Event()
        self._loop = client.loop.asyncio_loop if client else asyncio.new_event_loop()  # type: ignore[union-attr]
        self._running = asyncio.run_coroutine_threadsafe(self._serve_until_closed(), self._loop)
        if not client:
            threading.Thread(target=self._run_own_loop, daemon=True).start()

    @property
    def size(self) -> int:
        return self._hub.size

    def poll(self, timeout: float, workload: Workload) -> Messages:
        try:
            news = [self._hub.news.get(timeout=timeout)]
        except queue.Empty:
            if self._running.done() and (error := self._running.exception()):
                raise error.exceptions[0] if isinstance(error, ExceptionGroup) else error from None
            if self._client and not self._loop.is_running():
                raise SweepError("The Dask client was closed. Run again to carry on.") from None
            return []
        messages: Messages = []
        for item in news + [self._hub.news.get() for _ in range(self._hub.news.qsize())]:
            match item:
                case list():
                    for worker, message in item:
                        if isinstance(message, Died):
                            message = self._count_loss(message, workload.trials_of(worker))
                        messages.append((worker, message))
                case Leaving(workers, died):  # the idle ones go now, before they are given a trial
                    for worker in workers & workload.demand().idle:
                        self.replace(worker)
                        messages.append((worker, died))
                case str():
                    self._say(item)
                case _:
                    assert_never(item)
        return messages

    def send(self, worker: int, message: ToWorker | None) -> None:
        with suppress(RuntimeError):  # the loop has ended, and `poll` will say why
            self._loop.call_soon_threadsafe(self._hub.send, worker, message)

    def replace(self, worker: int) -> None:
        self.send(worker, None)

    def lag(self, worker: int) -> float:
        return self._hub.lag(worker)

    def machines_of(self, worker: int) -> set[object]:
        return {self._hub.machine_of(worker)}

    def close(self) -> None:
        with suppress(RuntimeError):  # the loop has ended already
            self._loop.call_soon_threadsafe(self._closing.set)
            if self._loop.is_running():
                futures.wait([self._running], _CLOSING_SECONDS)
        # Renamed first, or a relay that is only now ending could mark its lease meanwhile.
        with suppress(OSError):
            shutil.rmtree(self._folder.rename(f"{self._folder}-ended"))

    def _count_loss(self, died: Died, trials: list[TrialState]) -> Died:
        """A trial that brings its machine down, or outlasts every job, must not go on for ever."""
        losses = 0
        for trial in trials:
            saved = list_checkpoints(self._setup.paths.trial(trial.name))
            lost = self._losses[trial.number, *[(c.epoch, c.step) for c in saved[-1:]]]
            lost.add(trial.attempt)
            losses = max(losses, len(lost))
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
            runner.run(asyncio.wait([asyncio.wrap_future(self._running, loop=self._loop)]))

    async def _serve_until_closed(self) -> None:
        serving = asyncio.ensure_future(self._serve())
        asyncio.ensure_future(self._closing.wait()).add_done_callback(lambda _: serving.cancel())
        with suppress(asyncio.CancelledError):
            await serving

    async def _serve(self) -> None:
        if self._client:
            return await self._hub.watch(self._client)
        async with connected(str((self._setup.spec.cluster or {})["dask"])) as client:
            await self._hub.watch(client)

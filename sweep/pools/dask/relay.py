"""The Dask task that runs on each Dask worker: it owns a LocalPool and passes its messages on."""

import asyncio
import math
import multiprocessing
import os
import pickle
import socket
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any, assert_never

import dask
from distributed import Worker, get_client, get_worker, secede

from sweep.internals.dask import is_task_wanted, opened_queue
from sweep.pools.dask import messages
from sweep.pools.dask.lease import Lease
from sweep.pools.local.forkserver import Surroundings
from sweep.pools.local.pool import LocalPool
from sweep.pools.machine import this_machine

_POLL_SECONDS = 0.1
_BEAT_SECONDS = 1.0


def serve(invitation: messages.Invitation) -> list[str]:
    """The relay's whole life. Returns why this Dask worker cannot take part, if it cannot."""
    if differences := invitation.expected.differences():
        return differences
    dask_worker = get_worker()
    secede()  # the task lasts for the whole run, and must not hold up the cluster's others
    # A nanny marks its worker as a daemon, which forbids children. Ours have their lifelines.
    multiprocessing.current_process().daemon = False
    offer = _offer(dask_worker, invitation.wants_gpus)
    try:
        lease = Lease(invitation.expected.folder / invitation.name, invitation.patience)
    except FileExistsError:
        return []
    with closing(lease), closing(_HubLink(dask_worker, invitation)) as hub, ExitStack() as stack:
        hub.send(offer)
        pool: LocalPool | None = None
        while hub.is_wanted() and lease.is_held:
            hub.beat()
            for message in hub.receive(0 if pool else _POLL_SECONDS):
                match message:
                    case messages.Tell(worker, told):
                        assert pool
                        pool.replace(worker) if told is None else pool.send(worker, told)
                    case messages.Beat(clock):
                        lease.renew(clock)
                    case messages.Orders():
                        pool = stack.enter_context(closing(_open_pool(message, dask_worker, lease)))
                        pool.wake_on(hub.doorbell)
                    case messages.Dismiss():
                        return []
                    case _:
                        assert_never(message)
            # Workers that died with the lease did not crash.
            if pool and (said := pool.poll(_POLL_SECONDS)) and lease.is_held:
                hub.send(said)
    return []


class _HubLink:
    """The relay's connection to the hub. Nothing here waits for the network."""

    def __init__(self, dask_worker: Worker, invitation: messages.Invitation) -> None:
        self._dask_worker, self._invitation = dask_worker, invitation
        # A byte for each batch received, so that the pool's wait for its workers ends too.
        self.doorbell, self._ringer = multiprocessing.Pipe(duplex=False)
        self._received: deque[bytes] = deque()
        self._beat_at = -math.inf
        client: Any = get_client()
        loop = client.loop.asyncio_loop
        self._listening = asyncio.run_coroutine_threadsafe(self._listen(client), loop)

    def is_wanted(self) -> bool:
        """False once the Dask worker is leaving, or the coordinator's client has gone."""
        is_listening = not self._listening.done()
        return is_listening and is_task_wanted(self._dask_worker, self._invitation.name)

    def send(self, message: messages.FromRelay) -> None:
        event = [self._invitation.name, pickle.dumps(message)]
        self._dask_worker.log_event(self._invitation.topic, event)

    def beat(self) -> None:
        """Asks for the lease to be renewed, if it is time to."""
        now = time.monotonic()
        if now - self._beat_at >= min(_BEAT_SECONDS, self._invitation.patience / 10):
            self._beat_at = now
            self.send(messages.Beat(now))

    def receive(self, timeout: float) -> list[messages.ToRelay]:
        batch: list[messages.ToRelay] = []
        while self.doorbell.poll(0 if batch else timeout):
            self.doorbell.recv_bytes()
            batch += pickle.loads(self._received.popleft())
        return batch

    def close(self) -> None:
        self._listening.cancel()

    async def _listen(self, client: Any) -> None:
        async with opened_queue(self._invitation.name, client) as queue:
            try:
                while True:
                    self._received.append(await queue.get())
                    self._ringer.send_bytes(b"")
            finally:
                with suppress(OSError):
                    await queue.put(None)  # or the scheduler would wait on our last `get` for ever


def _offer(dask_worker: Worker, wants_gpus: bool) -> messages.Offer:
    host, job = socket.gethostname(), os.environ.get("SLURM_JOB_ID", "")
    machine = this_machine(wants_gpus)._replace(cores=dask_worker.state.nthreads)
    memory = min(dask_worker.memory_manager.memory_limit or math.inf, machine.memory)
    # Slurm numbers each job's GPUs from 0, so two jobs on one host never mean the same one.
    return messages.Offer(f"{host} {job}", machine._replace(memory=memory))


def _open_pool(orders: messages.Orders, dask_worker: Worker, lease: Lease) -> LocalPool:
    here = Surroundings.current()
    # A nanny's settings are for Dask's own tasks: one thread, and memory given back at once.
    added = dask.config.get("distributed.nanny.pre-spawn-environ") if dask_worker.nanny else {}
    environment = {k: v for k, v in here.environment.items() if v != str(added.get(k))}
    folder = orders.folder if os.access(orders.folder, os.X_OK) else orders.setup.paths.root
    path = list(dict.fromkeys([*here.path, *orders.path]))
    surroundings = Surroundings(environment, folder, path)
    setup = replace(orders.setup, host=dask_worker.ip)
    return LocalPool(setup, orders.resources, orders.size, surroundings, lease.lifeline)

"""Keeps a relay on every Dask worker, and turns their workers into one set.

It all runs on the Dask client's event loop, so leases are renewed while the coordinator thinks.
"""

import asyncio
import itertools
import math
import pickle
import queue
import sys
import time
from pathlib import Path
from typing import NamedTuple, assert_never

from distributed import Client

from sweep.errors import InputError, SweepError
from sweep.pools.base import Messages
from sweep.pools.dask.connection import ask_scheduler
from sweep.pools.dask.expectations import Expectations
from sweep.pools.dask.messages import Beat, FromRelay, Invitation, Offer, Orders, Tell
from sweep.pools.dask.remote import Remote
from sweep.pools.dask.shares import Limits, deal
from sweep.pools.local.forkserver import Surroundings
from sweep.pools.resources import check_gpus
from sweep.protocol import Died, Refused, ToWorker
from sweep.worker.setup import Setup

TICK_SECONDS = 0.2
_GATHERING_SECONDS = 5.0  # for Dask workers invited together to answer, before any gets a share
_PARTING_SECONDS = 1.0
_RELEASED = "had nothing to train, and was released"


class Leaving(NamedTuple):
    """These workers will take no more work, but may not have stopped yet."""

    workers: set[int]
    died: Died


class Hub:
    """Deals workers out within `limits`, to the Dask workers that are as `expected`.

    One that is silent for `patience` seconds is lost. `news` is for the coordinator's thread: what
    workers said, which are leaving, and text to show.
    """

    def __init__(self, setup: Setup, expected: Expectations, limits: Limits, patience: float):
        self._setup, self._expected, self._limits = setup, expected, limits
        self._patience, self._topic = patience, f"sweep{expected.folder.name}"
        self._remotes: dict[str, Remote] = {}
        self._workers: dict[int, tuple[Remote, int]] = {}  # each one's relay, and its number there
        self._worker_numbers, self._relay_numbers = itertools.count(), itertools.count()
        self._is_waiting = False
        self.news: queue.SimpleQueue[Messages | Leaving | str] = queue.SimpleQueue()
        # Addresses not to invite again: each with its fault, or None if it was only released.
        self.left_out: dict[str, SweepError | None] = {}
        self.size = 0
        self.accepted = 0  # how many Dask workers have ever passed every check

    async def watch(self, client: Client, is_replenished: bool = False) -> None:
        """Runs until it is cancelled. Raises SweepError when the cluster is of no more use.

        Where Dask workers are replenished, whoever does so judges when to give up on unfit ones.
        """
        client.subscribe_topic(self._topic, self._on_event)
        try:
            while True:
                present = set(await ask_scheduler(client, client.nthreads, self._patience))
                for remote in list(self._remotes.values()):
                    await self._review(remote, present)
                await self._invite(client, present)
                self._deal()
                if not self._remotes:
                    self._report_no_relay(is_replenished)
                await asyncio.sleep(TICK_SECONDS)
        finally:
            await self._dismiss_all(client)

    def send(self, worker: int, message: ToWorker | None) -> None:
        """Passes a message on to a worker. With None, has it replaced and hears no more of it."""
        if worker in self._workers:
            remote, theirs = self._workers[worker]
            remote.send(Tell(theirs, message))
            if message is None:
                del self._workers[worker]

    def machine_of(self, worker: int) -> object:
        """The worker's machine, for Pool.machines_of. Safe from any thread."""
        found = self._workers.get(worker)
        return found[0].offer.host if found and found[0].offer else worker

    def lag(self, worker: int) -> float:
        """Pool.lag, safe from any thread. A worker that is gone has a Died on the way."""
        found = self._workers.get(worker)
        return found[0].silence if found else math.inf

    def release(self, spare: set[int]) -> None:
        """Leaves out the Dask workers that have no workers but those in `spare`."""
        for remote in self._remotes.values():
            workers = self._workers_of(remote)
            is_loading = remote.share and not workers
            if remote.offer and not (remote.dismissal or is_loading) and workers <= spare:
                remote.dismiss(_RELEASED)
                self.left_out[remote.address] = None

    async def _on_event(self, event: tuple[float, tuple[str, bytes]]) -> None:
        _, (name, pickled) = event
        if (remote := self._remotes.get(name)) is None:
            return
        remote.heard_at = time.monotonic()
        message: FromRelay = pickle.loads(pickled)
        match message:
            case list():
                self._pass_on(remote, message)
            case Beat():
                remote.renew(message)
            case Offer():
                self._consider(remote, message)
            case _:
                assert_never(message)

    def _pass_on(self, remote: Remote, messages: Messages) -> None:
        """Each relay counts its workers from 0, so the run gives them numbers of its own."""
        renumbered = []
        for theirs, message in messages:
            if theirs not in remote.numbers and not remote.dismissal:
                remote.numbers[theirs] = next(self._worker_numbers)
                self._workers[remote.numbers[theirs]] = (remote, theirs)
            if (worker := remote.numbers.get(theirs, -1)) in self._workers:
                if isinstance(message, Died):
                    del self._workers[worker]
                elif isinstance(message, Refused):
                    message = message._replace(message=f"{message.message} (on {remote.label})")
                renumbered.append((worker, message))
        self.news.put(renumbered)

    def _workers_of(self, remote: Remote) -> set[int]:
        return self._workers.keys() & remote.numbers.values()

    async def _invite(self, client: Client, present: set[str]) -> None:
        # An unfit Dask worker that leaves may come back mended, at the same address.
        self.left_out = {at: fault for at, fault in self.left_out.items() if at in present}
        known = {remote.address for remote in self._remotes.values()} | self.left_out.keys()
        if new := sorted(present - known):
            found = await ask_scheduler(client, lambda: client.scheduler.identity(), self._patience)
            expected, wants_gpus = self._expected.allowing_edits(), self._setup.spec.gpus != 0
            for address in new:
                name = f"{self._topic}-{next(self._relay_numbers)}"
                invitation = Invitation(name, self._topic, expected, self._patience, wants_gpus)
                called = found["workers"].get(address, {}).get("name", address)
                self._remotes[name] = Remote(client, address, called, invitation)

    def _consider(self, remote: Remote, offer: Offer) -> None:
        remote.offer = offer
        try:
            gpus, place = len(offer.machine.gpus), f"the Dask worker {remote.label}"
            check_gpus(self._setup.spec, gpus, self._limits.each or 1, place)
            self.accepted += 1
        except InputError as error:
            self._turn_away(remote, error)

    def _turn_away(self, remote: Remote, error: SweepError) -> None:
        self.left_out[remote.address] = error
        self.news.put(f"Warning: left out of the run: {error}")
        remote.dismiss("was left out")

    async def _review(self, remote: Remote, present: set[str]) -> None:
        if not remote.dismissal:
            has_result = remote.task.done() and not remote.task.cancelled()
            if has_result and (faults := "; ".join(await remote.faults())):
                self._turn_away(remote, SweepError(f"the Dask worker {remote.label} {faults}."))
            elif remote.task.done() or remote.address not in present:
                remote.dismiss("left the cluster")
            elif remote.offer and remote.silence > self._patience:
                remote.dismiss(f"did not answer for {self._patience:g} s")
        if remote.dismissal:
            died = Died(remote.dismissal, is_crash=False)
            # A trial moves only when it cannot be training there any more.
            if remote.has_stopped():
                self._pass_on(remote, [(theirs, died) for theirs in remote.numbers])
                self._forget(remote)
            else:
                self.news.put(Leaving(self._workers_of(remote), died))

    def _forget(self, remote: Remote) -> None:
        del self._remotes[remote.name]
        remote.forget()
        if remote.share:
            self.size -= remote.share.size
            sequel = "" if remote.dismissal == _RELEASED else " Its trials will resume."
            self.news.put(f"The Dask worker {remote.label} {remote.dismissal}.{sequel}")

    def _deal(self) -> None:
        remotes = self._remotes.values()
        waiting = {r: r.offer for r in remotes if r.offer and not (r.share or r.dismissal)}
        is_gathering = any(r.silence < _GATHERING_SECONDS for r in remotes if not r.offer)
        if not waiting or (is_gathering and not self.size):
            return
        taken = [(r.offer, r.share) for r in remotes if r.offer and r.share]
        dealt = deal(self._setup.spec, self._limits, list(waiting.values()), taken)
        for remote, share in zip(waiting, dealt, strict=True):
            if share:
                remote.share, self._is_waiting = share, False
                self.size += share.size
                remote.send(Orders(self._setup, *share, Path.cwd(), _project_path()))

    def _report_no_relay(self, is_replenished: bool) -> None:
        """Says once that the run is waiting, unless only unfit Dask workers have ever come."""
        faults = [fault for _, fault in sorted(self.left_out.items()) if fault]
        if faults and not (self.accepted or is_replenished):
            raise nowhere_to_train(faults[0])
        if not self._is_waiting:
            self._is_waiting = True
            self.news.put("Waiting for workers to join.")

    async def _dismiss_all(self, client: Client) -> None:
        remotes = list(self._remotes.values())
        for remote in remotes:
            remote.dismiss("is no longer needed")
        deadline = time.monotonic() + _PARTING_SECONDS
        while time.monotonic() < deadline and any(r.offer and not r.task.done() for r in remotes):
            await asyncio.sleep(0.01)
        for remote in remotes:
            remote.forget()
        if client.status == "running":
            client.unsubscribe_topic(self._topic)


def nowhere_to_train(fault: SweepError) -> SweepError:
    """The error that ends a run whose Dask workers were all left out, one of them for `fault`."""
    if isinstance(fault, InputError):
        return fault
    return SweepError(
        f"No Dask worker can train this study: {fault} Each needs the study's folder "
        "and the project at the same paths as here, and the same versions."
    )


def _project_path() -> list[str]:
    """The folders that the user added to sys.path. Each machine has its own Python."""
    pythons = (sys.prefix, sys.base_prefix)
    return [entry for entry in Surroundings.current().path if not entry.startswith(pythons)]

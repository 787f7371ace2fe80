"""Keeps a relay on every Dask worker, and turns their slots into one set.

It all runs on the Dask client's event loop, so leases are renewed while the coordinator thinks.
"""

import asyncio
import itertools
import math
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distributed import Client

from sweep.errors import InputError, SweepError
from sweep.pools.dask.connection import dask_workers
from sweep.pools.dask.demand import Demand
from sweep.pools.dask.expectations import Expectations
from sweep.pools.dask.messages import Batch, Beat, Invitation, Offer, Orders, Replace
from sweep.pools.dask.remote import Remote
from sweep.pools.dask.shares import Limits, deal
from sweep.pools.local.forkserver import Surroundings
from sweep.pools.resources import check_gpus
from sweep.protocol import Died, Refused
from sweep.worker.setup import Setup

_TICK_SECONDS = 0.2
_GATHERING_SECONDS = 5.0  # for Dask workers invited together to answer, before any is seated
_PARTING_SECONDS = 1.0
_RELEASED = "had nothing to train, and was released"


class Hub:
    """`deliver` takes a Batch for the coordinator. Without a slot, a message is text to show."""

    def __init__(
        self,
        setup: Setup,
        expected: Expectations,
        limits: Limits,
        patience: float,
        deliver: Callable[[Batch], None],
    ) -> None:
        self._setup, self._expected, self._limits = setup, expected, limits
        self._patience, self._deliver = patience, deliver
        self._topic = f"sweep{expected.folder.name}"
        self._remotes: dict[str, Remote] = {}
        self._slots: dict[int, tuple[Remote, int]] = {}
        self._released: set[str] = set()
        self.demand = Demand(limits.trials)
        self.unfit: dict[str, SweepError] = {}  # by address
        self._slot_numbers, self._relay_numbers = itertools.count(), itertools.count()
        self._has_had_slots = self._is_waiting = False
        self.size = 0

    async def watch(self, client: Client, is_replenished: bool) -> None:
        """Runs until it is cancelled. Raises SweepError when the cluster is of no more use.

        Where Dask workers are replenished, whoever does so judges when to give up on unfit ones.
        """
        client.subscribe_topic(self._topic, self._on_event)
        try:
            while True:
                present = await dask_workers(client, self._patience)
                for remote in list(self._remotes.values()):
                    await self._review(remote, present)
                self._invite(client, present)
                self._seat()
                if not self._remotes:
                    self._report_no_relay(set() if is_replenished else present)
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            await self._dismiss_all(client)

    def send(self, slot: int, message: Any) -> None:
        if slot in self._slots:
            remote, theirs = self._slots[slot]
            remote.send(theirs, message)
            self.demand.note(slot, message)
            if isinstance(message, Replace):
                self._drop(slot)

    def lag(self, slot: int) -> float:
        """Safe from any thread. A slot that is gone has a Died on the way."""
        found = self._slots.get(slot)
        return found[0].silence if found else math.inf

    def say(self, text: str) -> None:
        self._deliver([(None, text)])

    def accepted(self) -> set[str]:
        """The addresses of the Dask workers that passed every check and are still in use."""
        return {r.address for r in self._remotes.values() if r.is_in_use}

    def release(self, spare: set[int]) -> set[str]:
        """Lets go of the Dask workers that have only these slots, and gives their addresses."""
        released = set()
        for remote in self._remotes.values():
            slots = self._slots.keys() & remote.numbers.values()
            is_loading = remote.seats and not slots
            if remote.is_in_use and not is_loading and slots <= spare:
                remote.dismiss(_RELEASED)
                released.add(remote.address)
        self._released |= released
        return released

    async def _on_event(self, event: tuple[float, tuple[str, bytes]]) -> None:
        _, (name, pickled) = event
        if (remote := self._remotes.get(name)) is None:
            return
        remote.heard_at = time.monotonic()
        batch: Batch = []
        for theirs, message in pickle.loads(pickled):
            if isinstance(message, Beat):
                remote.renew(message)
            elif isinstance(message, Offer):
                self._consider(remote, message)
            elif (slot := self._slot_number(remote, theirs)) in self._slots:
                self.demand.note(slot, message)
                if isinstance(message, Died):
                    self._drop(slot)
                elif isinstance(message, Refused):
                    message = message._replace(message=f"{message.message} (on {remote.label})")
                batch.append((slot, message))
        if batch:
            self._deliver(batch)

    def _slot_number(self, remote: Remote, theirs: int) -> int | None:
        """Each relay counts its slots from 0, so the run gives them numbers of its own."""
        if theirs not in remote.numbers and not remote.dismissal:
            remote.numbers[theirs], self._has_had_slots = next(self._slot_numbers), True
            self._slots[remote.numbers[theirs]] = (remote, theirs)
        return remote.numbers.get(theirs)

    def _drop(self, slot: int) -> None:
        del self._slots[slot]
        self.demand.forget(slot)

    def _invite(self, client: Client, present: set[str]) -> None:
        # An unfit Dask worker that leaves may come back mended, at the same address.
        self.unfit = {address: why for address, why in self.unfit.items() if address in present}
        self._released &= present
        known = {remote.address for remote in self._remotes.values()} | self._released
        if new := sorted(present - known - self.unfit.keys()):
            expected, wants_gpus = self._expected.allowing_edits(), self._setup.spec.gpus != 0
            for address in new:
                name = f"{self._topic}-{next(self._relay_numbers)}"
                invitation = Invitation(name, self._topic, expected, self._patience, wants_gpus)
                self._remotes[name] = Remote(client, address, invitation)

    def _consider(self, remote: Remote, offer: Offer) -> None:
        remote.offer, remote.label = offer, offer.label
        try:
            gpus, place = len(offer.machine.gpus), f"the Dask worker {offer.label}"
            check_gpus(self._setup.spec, gpus, self._limits.each or 1, place)
        except InputError as error:
            self._turn_away(remote, error)

    def _turn_away(self, remote: Remote, error: SweepError) -> None:
        self.unfit[remote.address] = error
        self.say(f"Warning: left out of the run: {error}")
        remote.dismiss("was left out")

    async def _review(self, remote: Remote, present: set[str]) -> None:
        if not remote.dismissal:
            if remote.task.done() and (unfitness := await remote.unfitness()):
                self._turn_away(remote, SweepError(f"the Dask worker {unfitness}."))
            elif remote.task.done() or remote.address not in present:
                remote.dismiss("left the cluster")
            elif remote.offer and remote.silence > self._patience:
                remote.dismiss(f"did not answer for {self._patience:g} s")
        if remote.dismissal:
            # A trial moves only when it cannot be training there any more.
            has_stopped = remote.has_stopped()
            for slot in remote.numbers.values():
                if slot in self._slots and (has_stopped or slot not in self.demand.busy):
                    self._deliver([(slot, Died(remote.dismissal, is_crash=False))])
                    self._drop(slot)
            if has_stopped:
                self._forget(remote)

    def _forget(self, remote: Remote) -> None:
        del self._remotes[remote.name]
        remote.forget()
        if remote.seats:
            self.size -= remote.seats.size
            sequel = "" if remote.dismissal == _RELEASED else " Its trials will resume."
            self.say(f"The Dask worker {remote.label} {remote.dismissal}.{sequel}")

    def _seat(self) -> None:
        remotes, now = self._remotes.values(), time.monotonic()
        if not self.size and any(
            not remote.offer and now - remote.invited_at < _GATHERING_SECONDS for remote in remotes
        ):
            return
        waiting = {r: r.offer for r in remotes if r.offer and not (r.seats or r.dismissal)}
        if not waiting:
            return
        taken = [(r.offer, r.seats) for r in remotes if r.offer and r.seats]
        dealt = deal(self._setup.spec, self._limits, list(waiting.values()), taken)
        for remote, seats in zip(waiting, dealt, strict=True):
            if seats:
                remote.seats, self._is_waiting = seats, False
                self.size += seats.size
                remote.send(None, Orders(self._setup, *seats, Path.cwd(), _project_path()))

    def _report_no_relay(self, present: set[str]) -> None:
        """Says once that the run is waiting, unless only unfit ones have ever come."""
        if present and present <= self.unfit.keys() and not self._has_had_slots:
            raise nowhere_to_train(self.unfit[min(present)])
        if not self._is_waiting:
            self._is_waiting = True
            self.say("Waiting for workers to join.")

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


def nowhere_to_train(unfitness: SweepError) -> SweepError:
    if isinstance(unfitness, InputError):
        return unfitness
    return SweepError(
        f"No Dask worker can train this study: {unfitness} Each needs the study's folder "
        "and the project at the same paths as here, and the same versions."
    )


def _project_path() -> list[str]:
    """What the user added to sys.path. Each machine has its own Python."""
    pythons = (sys.prefix, sys.base_prefix)
    return [entry for entry in Surroundings.current().path if not entry.startswith(pythons)]

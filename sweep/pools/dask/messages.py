"""What the hub and a relay say to each other, besides the messages of slots.

Each side sends lists of (slot, message), with no slot for these. A relay's go up as Dask events,
and the hub's come down a Dask queue, so both pass through the scheduler: it is the one address
that a client behind TLS, SSH or Kubernetes is sure to reach.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, Queue

from sweep.pools.dask.expectations import Expectations
from sweep.pools.machine import Machine
from sweep.pools.resources import Resources
from sweep.worker.setup import Setup

Batch = list[tuple[int | None, Any]]


class Invitation(NamedTuple):
    """A relay's argument. `name` is that of its task, its queue and its lease."""

    name: str
    topic: str
    expected: Expectations
    patience: float  # how long a lease lasts
    wants_gpus: bool


class Offer(NamedTuple):
    label: str  # the Dask worker, for messages
    host: str  # Dask workers with the same one compete for its GPUs
    machine: Machine


class Orders(NamedTuple):
    setup: Setup
    resources: Resources
    size: int
    folder: Path  # the coordinator's working directory
    path: list[str]  # and where it finds the user's modules


class Beat(NamedTuple):
    """Sent up with the relay's clock. Sent back, it renews the lease from that moment."""

    clock: float


class Replace(NamedTuple):
    """See Pool.replace."""


class Dismiss(NamedTuple):
    """End every slot, and the relay."""


def label(name: object, address: str) -> str:
    """A Dask worker, for messages. One that was given no name is named after its address."""
    return address if name in (None, address) else f"{name} at {address}"


@asynccontextmanager
async def opened_queue(name: str, client: Client) -> AsyncIterator[Queue]:
    queue = Queue(name, client)
    await queue._started  # awaiting the queue itself opens it twice, and so it is never freed
    try:
        yield queue
    finally:
        queue.close()

"""What the hub and a relay say to each other.

A relay's messages go up as Dask events, and the hub's come down a Dask queue, so both pass through
the scheduler: it is the one address that a client behind TLS, SSH or Kubernetes is sure to reach.
A relay makes an `Offer`, and starts its workers when it gets `Orders`. It numbers them from 0.
"""

from pathlib import Path
from typing import NamedTuple

from sweep.pools.base import Messages
from sweep.pools.dask.expectations import Expectations
from sweep.pools.machine import Machine
from sweep.pools.resources import Resources
from sweep.protocol import ToWorker
from sweep.worker.setup import Setup


class Invitation(NamedTuple):
    """A relay's argument. `name` is that of its task, its queue and its lease."""

    name: str
    topic: str  # of its events
    expected: Expectations
    patience: float  # how long a lease lasts
    wants_gpus: bool


class Offer(NamedTuple):
    """What a Dask worker that passed the checks has to train with."""

    host: str  # Dask workers with the same one compete for its GPUs
    machine: Machine


class Orders(NamedTuple):
    """Start `size` of the workers that `resources` plans."""

    setup: Setup
    resources: Resources
    size: int
    folder: Path  # the coordinator's working directory
    path: list[str]  # and where it finds the user's modules


class Beat(NamedTuple):
    """A relay's clock. Sent back to the relay, it renews the lease from that moment."""

    clock: float


class Tell(NamedTuple):
    """Pass a message on to a worker. With no message, replace that worker."""

    worker: int
    message: ToWorker | None


class Dismiss(NamedTuple):
    """End every worker, and the relay."""


# Workers' messages go as a plain list: a class around it costs the coordinator 10% of each report.
FromRelay = Offer | Beat | Messages
ToRelay = Orders | Beat | Tell | Dismiss

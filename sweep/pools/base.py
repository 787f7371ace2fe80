"""What the coordinator and its pool of workers ask of each other, wherever the workers run."""

from typing import NamedTuple, Protocol

from sweep.protocol import FromWorker, ToWorker
from sweep.store.state import TrialState

Messages = list[tuple[int, FromWorker]]  # in order, each with its worker's number
CLUSTER_FOLDER = ".cluster-"  # begins the name of a run's folder of leases and credentials


class Demand(NamedTuple):
    """How much use the coordinator has for workers at one moment."""

    idle: frozenset[int] = frozenset()  # the workers for which it has nothing
    busy: int = 0  # how many are training
    waiting: int = 0  # how many more trials could train now


class Workload(Protocol):
    """What a pool may ask the coordinator, during `poll`."""

    def demand(self) -> Demand: ...
    def trials_of(self, worker: int) -> list[TrialState]: ...


class Pool(Protocol):
    """Workers come and go. Each has a number never used before, and says Ready when it can work."""

    @property
    def size(self) -> int:
        """How many workers the pool has, counting those that are starting."""

    def poll(self, timeout: float, workload: Workload) -> Messages:
        """The messages that have come within `timeout` seconds."""

    def send(self, worker: int, message: ToWorker) -> None:
        """Sends a message, and never raises: a worker that is gone says Died through `poll`."""

    def replace(self, worker: int) -> None:
        """Ends a worker and all that it started. Nothing more is heard from it."""

    def lag(self, worker: int) -> float:
        """For how many seconds the worker has been out of reach, and so may have said more."""

    def machines_of(self, worker: int) -> set[object]:
        """The machines whose memory the worker uses. Only a team can have several."""

    def close(self) -> None:
        """Ends every worker."""

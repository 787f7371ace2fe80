"""What the coordinator needs from a pool of workers, wherever they run."""

from typing import Protocol

from sweep.protocol import FromWorker, ToWorker


class Pool(Protocol):
    """Workers come and go. Each has a number never used before, and says Ready when it can work."""

    @property
    def size(self) -> int:
        """How many workers the pool has, counting those that are starting."""

    def poll(self, timeout: float) -> list[tuple[int, FromWorker]]:
        """The messages that have come within `timeout` seconds, each with its worker, in order."""

    def send(self, worker: int, message: ToWorker) -> None:
        """Sends a message, and never raises: a worker that is gone says Died through `poll`."""

    def replace(self, worker: int) -> None:
        """Ends a worker and all that it started. Nothing more is heard from it."""

    def lag(self, worker: int) -> float:
        """For how many seconds the worker has been out of reach, and so may have said more."""

    def close(self) -> None:
        """Ends every worker."""

"""A worker's talk with the coordinator during an assignment, and the time that it takes."""

import time
from typing import Any, TypeVar

from sweep.protocol import Halt, Link, Opened, Progress, Stop, ToWorker, Verdict
from sweep.worker.observer import Observer

T = TypeVar("T")


class FilesChanged(BaseException):
    """The trainer read a file that has changed, and the run is ending. No trainer may catch it."""


class Channel:
    """Sends messages over `link`, and remembers whether the coordinator has said to halt."""

    def __init__(self, link: Link, observer: Observer) -> None:
        self.observer, self._link = observer, link
        self._halted = False
        self.stopped: set[int] = set()  # the trials that it was told to end for good
        self._held: list[Progress] = []

    def send(self, message: Any) -> None:
        """Sends `message`, after any that were held."""
        self.flush()
        self._link.send(message)

    def hold(self, progress: Progress) -> None:
        """Keeps `progress` back until the next message, so that it wakes no other process."""
        self._held.append(progress)

    def flush(self) -> None:
        """Sends what was held."""
        for progress in self._held:
            self._link.send(progress)
        self._held.clear()

    @property
    def halted(self) -> bool:
        """Whether the run is ending."""
        while not self._halted and self._link.poll():
            self._heed(self._link.recv())
        return self._halted

    def verdict(self) -> Verdict:
        """Waits for the answer to the last message."""
        return self._answer(Verdict)

    def _answer(self, kind: type[T]) -> T:
        while isinstance(message := self._link.recv(), Halt | Stop):
            self._heed(message)
        assert isinstance(message, kind)
        return message

    def confirm_files(self) -> None:
        """Raises FilesChanged unless all that the trainer has read is as the study knows it."""
        if files := self.observer.new_files():
            self.send(Opened(files))
            if not self._answer(Verdict).go_on:
                raise FilesChanged

    def _heed(self, message: ToWorker) -> None:
        self._halted |= isinstance(message, Halt)
        if isinstance(message, Stop):
            self.stopped.add(message.number)


class Clock:
    """Training time, which the `trials` of a stack share out."""

    def __init__(self, trials: int) -> None:
        self._trials = trials
        self._share = 0.0
        self._read_at = time.perf_counter()

    def read(self) -> float:
        """One trial's share of the time so far."""
        now = time.perf_counter()
        self._share += (now - self._read_at) / self._trials
        self._read_at = now
        return self._share

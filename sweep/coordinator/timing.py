"""The time that counts towards `timeout`, which leaves out any for which the run was suspended."""

import math
import time
from dataclasses import dataclass, field

from sweep.store.state import TrialState

_SHORTEST_SUSPENSION = 0.5  # seconds


@dataclass
class Work:
    """What one worker is doing, and until when it may."""

    attempts: dict[int, int]  # by trial, for those that have not ended
    width: int  # how many trials share the time
    needs_room: bool = False  # whether it has its machine to itself
    heard_at: float = field(default_factory=time.monotonic)
    deadline: float = math.inf


def time_left(trial: TrialState, timeout: float | None) -> float:
    """The seconds that the trial may still train for."""
    return (timeout or math.inf) - (trial.seconds - trial.seconds_excused)


class SuspensionWatch:
    """Notices when this process has been stopped, as by Ctrl-Z or a batch system."""

    def __init__(self) -> None:
        self._idle_seconds = self._read()

    def seconds_suspended(self) -> float:
        """For how long since the last call, which the coordinator makes many times a second."""
        before, self._idle_seconds = self._idle_seconds, self._read()
        gap = self._idle_seconds - before
        return gap if gap > _SHORTEST_SUSPENSION else 0.0

    @staticmethod
    def _read() -> float:
        return time.monotonic() - time.process_time()

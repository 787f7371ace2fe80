"""How much work there is for a cluster's slots, as far as their messages show."""

import time
from typing import Any

from sweep.protocol import Assignment, Ended, Idle, Ready

_FINAL = ("complete", "pruned", "diverged", "failed")


class Demand:
    def __init__(self, trials: int) -> None:
        self._trials = trials
        self._finished: set[int] = set()
        self.busy: dict[int, set[int]] = {}  # each slot's trials
        self.idle_since: dict[int, float] = {}
        self.assignments = 0

    @property
    def waiting(self) -> int:
        """Trials that may yet need a slot. A paused one might never."""
        return self._trials - len(self._finished.union(*self.busy.values()))

    def note(self, slot: int, message: Any) -> None:
        if isinstance(message, Assignment):
            self.idle_since.pop(slot, None)
            self.busy[slot] = {member.number for member in message.trials}
            self._finished -= self.busy[slot]
            self.assignments += 1
        elif isinstance(message, Ready | Idle):
            self.busy.pop(slot, None)
            self.idle_since[slot] = time.monotonic()
        elif isinstance(message, Ended) and message.status in _FINAL:
            self._finished.add(message.number)

    def forget(self, slot: int) -> None:
        self.busy.pop(slot, None)
        self.idle_since.pop(slot, None)

    def spare(self, seconds: float) -> set[int]:
        """Slots that have been idle for that long while others train."""
        limit = time.monotonic() - seconds
        return {slot for slot, since in self.idle_since.items() if since < limit and self.busy}

"""Durability and tidying, off the training path.

Each pass syncs the disk and only then removes surplus checkpoints, so a power cut never finds a
trial without its last synced one. A `synced` event says how far that holds; the next run verifies
any trial that finished after it.
"""

import threading
import time

from sweep.search.ranking import current_configurations, pareto_front, rank
from sweep.store.files import sync_file_system
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.retention import Retention
from sweep.store.state import UNFINISHED

_INTERVAL_SECONDS = 1.0


class Cleanup:
    """Syncs the disk and removes surplus checkpoints, about once a second, on another thread."""

    def __init__(self, journal: Journal, paths: StudyPaths) -> None:
        self._journal, self._state, self._paths = journal, journal.state, paths
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None
        self.dropped = 0  # how many trials `checkpoints.top` has taken the checkpoints of
        self._covered = 0  # the events that the latest pass covers
        self._due_at = time.monotonic() + _INTERVAL_SECONDS

    def tick(self) -> None:
        """Starts a pass if one is due."""
        if time.monotonic() >= self._due_at and self._collect(0):
            self._begin()

    def finish(self, timeout: float | None) -> None:
        """A last pass. What `timeout` cuts short, the next run takes up."""
        if self._collect(timeout):
            self._begin()
            self._collect(timeout)
        self._journal.flush()

    def _begin(self) -> None:
        self._due_at = time.monotonic() + _INTERVAL_SECONDS
        if self._covered == self._state.events:
            return
        state, policy = self._state, self._state.spec.checkpoints
        pinned: dict[int, set[int]] = {}
        for trial in state.trials:
            if trial.parent is not None and trial.saved <= trial.parent_epoch and not trial.dropped:
                pinned.setdefault(trial.parent, set()).add(trial.parent_epoch)
        if policy.top:
            self._drop_outside_top(policy.top)
        self._journal.flush()
        self._covered = state.events
        retentions = [
            Retention.of(state.trials[number], self._paths, state.spec, pinned.get(number, set()))
            for number in state.unsynced
        ]
        self._thread = threading.Thread(target=self._pass, args=(retentions,), daemon=True)
        self._thread.start()

    def _drop_outside_top(self, top: int) -> None:
        state = self._state
        # A paused trial, or one that an edit left out, is safe until the run has finished its work.
        in_play = (*UNFINISHED, "failed", *["paused"] * (not state.is_finished))
        holders = [
            repeats
            for repeats in current_configurations(state)
            if any(t.saved for t in repeats) and not any(t.status in UNFINISHED for t in repeats)
        ]
        # Only among those that still have any: an edit can put a dropped trial in front.
        best = rank(state, top, holders, with_infeasible=True)
        if len(state.spec.objectives) > 1:
            best += pareto_front(state)
        kept = {trial.number for repeats in best for trial in repeats}
        candidates = [t for repeats in holders for t in repeats if t.status not in in_play]
        candidates += [trial for trial in state.trials if state.is_finished and not trial.current]
        for trial in candidates:
            if trial.saved and trial.number not in kept and not trial.has_won:
                self._journal.record({"event": "drop", "trial": trial.number})
                self.dropped += 1

    def _pass(self, retentions: list[Retention]) -> None:
        try:
            # Listed first: what is kept must be covered by the sync that follows.
            surplus = [checkpoint for retention in retentions for checkpoint in retention.surplus()]
            sync_file_system(self._paths.root)
            for checkpoint in surplus:
                checkpoint.remove()
        except OSError as error:
            self._error = error

    def _collect(self, timeout: float | None) -> bool:
        """Records a finished pass. False while one is still under way."""
        if self._thread is None:
            return True
        self._thread.join(timeout)
        if self._thread.is_alive():
            return False
        self._thread = None
        if error := self._error:
            self._error, self._covered = None, 0
            raise error
        if self._state.unsynced:
            is_quiet = self._covered == self._state.events
            self._journal.record({"event": "synced", "events": self._covered})
            self._covered += is_quiet
        return True

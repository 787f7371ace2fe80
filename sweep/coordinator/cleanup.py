"""Durability and tidying, off the training path.

Each pass syncs the disk and only then removes surplus checkpoints, so a power cut never finds a
trial without its last synced one. A `synced` event says how far that holds; the next run verifies
any trial that finished after it.
"""

import threading
import time

from sweep.search.ranking import current_configurations, pareto_front, rank
from sweep.store.checkpoints import list_checkpoints
from sweep.store.files import sync_file_system
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.retention import Retention
from sweep.store.state import UNFINISHED, TrialState

_INTERVAL_SECONDS = 1.0
_DROPPABLE = ("complete", "pruned", "diverged")


class Cleanup:
    def __init__(self, journal: Journal, paths: StudyPaths) -> None:
        self._journal, self._state, self._paths = journal, journal.state, paths
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None
        self._covered = 0  # the events that the latest pass covers
        self._due_at = time.monotonic() + _INTERVAL_SECONDS

    def reopen_lost(self) -> list[TrialState]:
        """Reopens finished trials whose model did not reach the disk before the last run died."""
        lost = []
        for trial in (self._state.trials[number] for number in self._state.unsynced):
            if trial.status not in ("complete", "paused") or not trial.saved:
                continue
            checkpoints = list_checkpoints(self._paths.trial(trial.name))
            needed = {trial.saved, *(c.epoch for c in checkpoints if c.epoch == trial.best_epoch)}
            intact = {c.epoch for c in checkpoints if c.epoch in needed and c.is_intact()}
            if missing := needed - intact:
                for checkpoint in checkpoints:
                    if checkpoint.epoch >= min(missing):
                        checkpoint.remove()
                lost.append(trial)
        for trial in lost:
            self._journal.record({"event": "reopen", "trial": trial.number})
        return lost

    def tick(self) -> None:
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
            Retention.of(state.trials[number], self._paths, policy, pinned.get(number, set()))
            for number in state.unsynced
        ]
        self._thread = threading.Thread(target=self._pass, args=(retentions,), daemon=True)
        self._thread.start()

    def _drop_outside_top(self, top: int) -> None:
        finished = [
            repeats
            for repeats in current_configurations(self._state)
            if not any(trial.status in (*UNFINISHED, "paused") for trial in repeats)
        ]
        # Only among those that still have any: an edit can put a dropped trial in front.
        holders = [repeats for repeats in finished if any(trial.saved for trial in repeats)]
        best = rank(self._state, top, holders)
        if len(self._state.spec.objectives) > 1:
            best += pareto_front(self._state)
        kept = {trial.number for repeats in best for trial in repeats}
        for trial in (trial for repeats in holders for trial in repeats):
            if trial.saved and trial.status in _DROPPABLE and trial.number not in kept:
                self._journal.record({"event": "drop", "trial": trial.number})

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

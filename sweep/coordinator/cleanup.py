"""Durability and tidying, off the training path.

Each pass syncs the disk and only then removes surplus checkpoints, so a power cut never finds a
trial without its last synced one. A `synced` event says how far that holds; the next run verifies
any trial that finished after it.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

from sweep.search.ranking import current_configurations, pareto_front, rank
from sweep.store.checkpoints import Checkpoint
from sweep.store.files import sync_file_system
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.retention import Retention
from sweep.store.state import UNFINISHED, State, TrialState

_INTERVAL_SECONDS = 1.0
_REMOVERS = 8  # threads, since removing a file is mostly waiting for the disk or the server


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

    def remove_dropped(self) -> None:
        """Removes what the journal has dropped, and leaves all else to the next run."""
        self._journal.flush()
        with ThreadPoolExecutor(_REMOVERS) as removers:
            self._pass([each for each in self._retentions() if not each.keep], removers.map)
        if self._error:
            raise self._error

    def _begin(self) -> None:
        self._due_at = time.monotonic() + _INTERVAL_SECONDS
        if self._covered == self._state.events:
            return
        state, policy = self._state, self._state.spec.checkpoints
        for trial in outside_top(state, policy.top) if policy.top else ():
            if not trial.has_won:
                self._journal.record({"event": "drop", "trial": trial.number})
                self.dropped += 1
        self._journal.flush()
        self._covered = state.events
        self._thread = threading.Thread(target=self._pass, args=(self._retentions(),), daemon=True)
        self._thread.start()

    def _retentions(self) -> list[Retention]:
        state, pinned = self._state, defaultdict(set)
        for trial in state.trials:
            if trial.parent is not None and trial.saved <= trial.parent_epoch and not trial.dropped:
                pinned[trial.parent].add(trial.parent_epoch)
        trials = map(state.trials.__getitem__, state.unsynced)
        return [Retention.of(t, self._paths, state.spec, pinned[t.number]) for t in trials]

    def _pass(self, retentions: list[Retention], for_each: Callable[..., Any] = map) -> None:
        try:
            # Listed first: what is kept must be covered by the sync that follows.
            surplus = [checkpoint for retention in retentions for checkpoint in retention.surplus()]
            sync_file_system(self._paths.root)
            list(for_each(Checkpoint.remove, surplus))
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


def may_go_on(state: State, trial: TrialState) -> bool:
    """Whether a trial may still need its checkpoint. A paused one may until the search ends."""
    return trial.status in (*UNFINISHED, "failed", *["paused"] * (not state.is_finished))


def outside_top(state: State, top: int) -> list[TrialState]:
    """The trials that have checkpoints and no more need of them, but for the best `top`."""
    holders = [
        repeats
        for repeats in current_configurations(state)
        if any(t.saved for t in repeats) and not any(t.status in UNFINISHED for t in repeats)
    ]
    # Only among those that still have any: an edit can put a dropped trial in front.
    best = rank(state, top, holders, with_infeasible=True)
    reruns = [trial for trial in state.trials if trial.confirms is not None]
    if reruns:  # which may stand for their configuration, or be about to
        is_open = not all(map(state.confirmations.is_decided, state.reruns))
        best += [*rank(state, top), *[state.reruns] * is_open]
    if len(state.spec.objectives) > 1:
        best += pareto_front(state)
    kept = {trial for repeats in best for trial in repeats}
    ended = [t for t in chain(*holders, reruns) if not may_go_on(state, t)]
    ended += [trial for trial in state.trials if state.is_finished and trial.is_left_out]
    return [trial for trial in ended if trial.saved and trial not in kept]

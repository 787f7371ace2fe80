"""How a study stands, in the few figures that every view shows."""

import heapq
import time
from bisect import bisect_right
from typing import get_args

from sweep.protocol import Status
from sweep.results.leaders import ranked_leaders, why_no_leader
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.search.target import is_target_met
from sweep.store.state import UNFINISHED, State, TrialState

_TOP = 5
_RECENT_FAILURES = 3


class Pace:
    """Estimates the time left from the moment of first progress, since workers start slowly."""

    def __init__(self) -> None:
        self._first_fraction: float | None = None
        self._since: tuple[float, float] | None = None  # a time, and the fraction done by then

    def seconds_left(self, fraction: float) -> float | None:
        """Notes that `fraction` of the study is done, and gives the estimate if there is one."""
        now = time.time()
        if self._first_fraction is None:
            self._first_fraction = fraction
        elif self._since is None and fraction > self._first_fraction:
            self._since = (now, fraction)
        if self._since is None or now - self._since[0] < 1:
            return None
        return _extrapolate(*self._since, fraction)


class Overview:
    """The counts, leaders and progress of the trials in today's space.

    A caller that shows one run again and again passes the same `pace` each time.
    """

    def __init__(self, state: State, pace: Pace | None = None) -> None:
        self.state = state
        self.spec = spec = state.spec
        reruns = state.reruns
        self._trials = trials = [trial for trial in state.trials if trial.current] + reruns
        by_status: dict[str, list[TrialState]] = {status: [] for status in get_args(Status)}
        for trial in trials:
            by_status[trial.status].append(trial)
        self.counts = {status: len(having) for status, having in by_status.items()}
        self.outside = sum(trial.is_left_out for trial in state.trials)
        self.top = ranked_leaders(state, _TOP)
        self.unmet = None if self.top else why_no_leader(state)
        self.running = by_status["running"]
        self.failures = heapq.nlargest(
            _RECENT_FAILURES, by_status["failed"], lambda trial: trial.finished_at or 0
        )

        unfinished = [trial for status in UNFINISHED for trial in by_status[status]]
        is_population = scheduler_of(spec).keeps_population
        # A population's paused trials only wait for the rest of their generation.
        self.done = len(trials) - len(unfinished) - (self.counts["paused"] if is_population else 0)
        requested = state.wanted * spec.trials_each + len(reruns)
        children = sum(trial.parent is not None for trial in trials)
        self.total = max(requested + children, self.done + len(self.running))
        self.epochs = sum(bisect_right(t.history.epochs, t.epoch) for t in trials)
        self.epochs_total = None  # unknown when a scheduler or the trainer decides
        fraction = self.done / (self.total or 1)
        if spec.epochs and is_population and self.done < self.total:
            # Children take over their parents' budgets, so trials are no measure of it.
            fraction = self.epochs / (requested * spec.epochs)
        elif spec.epochs and not is_population:
            begun = sum(min(trial.epoch, spec.epochs) for trial in unfinished)
            fraction += begun / spec.epochs / (self.total or 1)
            if not spec.scheduler:
                epochs_left = (self.total - self.done) * spec.epochs - begun
                self.epochs_total = self.epochs + max(epochs_left, 0)
        self.fraction = min(fraction, 1.0)
        self.seconds_left = self._seconds_left(pace or Pace())  # if a run is going on

    def stage(self, is_live: bool) -> str:
        """Where the study is, in a few words. `is_live` says whether a run holds it now."""
        if is_live:
            return "running"
        if not all(map(self.state.confirmations.is_decided, self.state.reruns)):
            return "confirmation unfinished; `sweep confirm` continues it"
        if self.done == self.total:
            return "finished"
        if is_target_met(self.state):
            return "reached its target"
        if self.state.is_finished:  # with fewer trials than were asked for: the sampler had no more
            return "finished"
        return "stopped; run it again to continue"

    def _seconds_left(self, pace: Pace) -> float | None:
        began, limit = self.state.run.time, self.spec.stop.after
        if (left := pace.seconds_left(self.fraction)) is None:
            ends = [t.finished_at or 0 for t in self._trials if t.status not in UNFINISHED]
            earlier = sum(end < began for end in ends)
            if earlier < len(ends):
                left = _extrapolate(began, earlier / self.total, self.fraction)
        if left is None or limit is None:
            return left
        return min(left, max(began + limit - time.time(), 0))


def _extrapolate(then: float, fraction_then: float, fraction: float) -> float | None:
    if fraction <= fraction_then:
        return None
    return (time.time() - then) * (1 - fraction) / (fraction - fraction_then)

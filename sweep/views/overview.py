"""How a study stands, in the few figures that every view shows."""

import heapq
import time
from collections import Counter
from dataclasses import dataclass
from statistics import stdev
from typing import Self, get_args

from sweep.search.ranking import (
    best_member,
    current_sets,
    mean_value,
    meets_target,
    pareto_front,
    rank,
)
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, Status, TrialState

_CONTENDERS = 64  # more than any view shows, since a running leader can fall back
_RECENT_FAILURES = 3


@dataclass(frozen=True)
class Leader:
    """A scored set of parameters."""

    members: list[TrialState]
    state: State

    @classmethod
    def of(cls, state: State, trial: TrialState) -> Self:
        return cls(next(members for members in current_sets(state) if trial in members), state)

    @property
    def spec(self) -> Spec:
        return self.state.spec

    @property
    def trial(self) -> TrialState:
        return best_member(self.state, self.members)

    @property
    def params(self) -> Params:
        return self.members[0].point or self.members[0].params

    @property
    def score(self) -> float:
        return self.mean(self.spec.objective.metric) or 0.0

    @property
    def scores(self) -> list[float]:
        values = (trial.value(self.spec.objective.metric) for trial in self.members)
        return [value for value in values if value is not None]

    @property
    def spread(self) -> float | None:
        return stdev(scores) if len(scores := self.scores) > 1 else None

    def mean(self, metric: str) -> float | None:
        return mean_value(self.members, metric)


def front(state: State) -> list[Leader]:
    """The Pareto front, if there are several objectives."""
    if len(state.spec.objectives) == 1:
        return []
    return [Leader(members, state) for members in pareto_front(state)]


@dataclass(frozen=True)
class Overview:
    spec: Spec
    counts: dict[str, int]  # of current trials, by status
    outside: int  # trials that an edit left outside the space
    done: int
    total: int
    epochs: int
    epochs_total: int | None  # unknown when a scheduler or the trainer decides
    fraction: float
    seconds_left: float | None  # if a run is going on
    top: list[Leader]
    running: list[TrialState]
    failures: list[TrialState]  # the latest, newest first

    def stage(self, is_live: bool) -> str:
        if is_live:
            return "running"
        if self.done == self.total:
            return "finished"
        if self.top and meets_target(self.top[0].state, self.top[0].members):
            return "reached its target"
        return "stopped; run it again to continue"


class Tracker:
    """Overviews of one changing State. Each looks again only at the trials that changed."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._reset()

    def overview(self) -> Overview:
        if self._runs != len(self.state.runs):
            self._reset()
        self._catch_up()
        spec, counts = self.state.spec, self._counts
        done = sum(count for status, count in counts.items() if status not in UNFINISHED)
        is_population = spec.scheduler_name == "pbt"
        if is_population:
            done -= counts["paused"]  # they only wait for the rest of their generation
        requested = spec.sets * spec.repeats
        total = max(requested + self._children, done + counts["running"])
        under_way = [trial for status in UNFINISHED for trial in self._by_status[status]]
        epochs_total = None
        if spec.epochs and is_population:
            # Children take over their parents' budgets, so trials are no measure of it.
            fraction = 1.0 if done == total else self._epochs / (requested * spec.epochs)
        elif spec.epochs:
            partly = sum(min(trial.epoch, spec.epochs) for trial in under_way)
            fraction = (done + partly / spec.epochs) / total
            if not spec.scheduler:
                epochs_total = self._epochs + max((total - done) * spec.epochs - partly, 0)
        else:
            fraction = done / total
        return Overview(
            spec,
            {status: counts[status] for status in get_args(Status)},
            len(self._marks) - counts.total(),
            done,
            total,
            self._epochs,
            epochs_total,
            min(fraction, 1.0),
            self._seconds_left(min(fraction, 1.0), total),
            [Leader(members, self.state) for members in self._contenders],
            sorted(self._by_status["running"], key=lambda trial: trial.number),
            heapq.nlargest(
                _RECENT_FAILURES, self._by_status["failed"], lambda t: t.finished_at or 0
            ),
        )

    def _reset(self) -> None:
        state = self.state
        self._runs = len(state.runs)
        self._marks: list[tuple[str, int]] = []
        self._counts: Counter[str] = Counter()
        self._epochs = self._children = 0
        self._by_status: dict[str, set[TrialState]] = {s: set() for s in get_args(Status)}
        self._has_repeats = any(run.spec.repeats > 1 for run in state.runs)
        self._sets: dict[str, list[TrialState]] = {}
        self._set_of: dict[int, list[TrialState]] = {}
        self._contenders: list[list[TrialState]] = []
        self._done_before = sum(
            trial.current and trial.status not in UNFINISHED
            for trial in state.trials
            if (trial.finished_at or 0) < state.run.time
        )
        self._first_fraction: float | None = None
        self._paced_from: tuple[float, float] | None = None

    def _catch_up(self) -> None:
        trials, before = self.state.trials, self._marks
        self._marks = [(trial.status, len(trial.history.epochs)) for trial in trials]
        marked = zip(trials, before, self._marks, strict=False)
        changed = [trial for trial, old, new in marked if old != new and trial.current]
        for trial in changed:
            status, epochs = before[trial.number]
            self._counts[status] -= 1
            self._epochs -= epochs
            self._by_status[status].remove(trial)
        for trial in trials[len(before) :]:
            if trial.current:
                self._add(trial)
                changed.append(trial)
        for trial in changed:
            self._counts[trial.status] += 1
            self._epochs += len(trial.history.epochs)
            self._by_status[trial.status].add(trial)
        sets = (*self._contenders, *(self._set_of[trial.number] for trial in changed))
        self._contenders = rank(self.state, _CONTENDERS, {id(s): s for s in sets}.values())

    def _add(self, trial: TrialState) -> None:
        members = self._sets.setdefault(self.state.set_key(trial), []) if self._has_repeats else []
        members.append(trial)
        self._set_of[trial.number] = members
        self._children += trial.parent is not None

    def _seconds_left(self, fraction: float, total: int) -> float | None:
        """From the pace since progress was first seen, which leaves the workers' start out."""
        now, run = time.time(), self.state.run
        if self._first_fraction is None:
            self._first_fraction = fraction
        elif self._paced_from is None and fraction > self._first_fraction:
            self._paced_from = (now, fraction)
        since, start = self._paced_from or (now, fraction)
        if fraction <= start or now - since < 1:
            if self._counts.total() - sum(self._counts[s] for s in UNFINISHED) <= self._done_before:
                return None
            since, start = run.time, self._done_before / total
        if fraction <= start:
            return None
        left = (now - since) * (1 - fraction) / (fraction - start)
        limit = run.spec.stop.after
        return min(left, max(run.time + limit - now, 0)) if limit else left

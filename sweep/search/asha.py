"""Asynchronous successive halving, with promotion.

Every trial trains to the first rung and pauses. One that is in the best share of all that have
reached its rung goes on to the next, whenever that comes true. Repeats move as one, by their mean.
"""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from sweep.errors import InputError
from sweep.search.options import build
from sweep.search.scheduler import Decision, Resume, Scheduler
from sweep.spec.schema import Spec
from sweep.store.state import UNFINISHED, State, TrialState

Entry = tuple[float, int]  # the score, signed so that less is better, and the set's first trial
_LOST = ("failed", "diverged", "pruned")


@dataclass(frozen=True)
class Options:
    min_resource: int = 1  # the first rung's epoch
    reduction_factor: int = 3

    @classmethod
    def of(cls, spec: Spec) -> "Options":
        return build(cls, (spec.scheduler or {})["asha"], ("scheduler", "asha"))


class RungCount(NamedTuple):
    epoch: int
    reached: int  # trials that have trained at least this far
    paused: int  # those of them that wait here


def rung_epochs(spec: Spec) -> list[int]:
    """The epoch of each rung, ending with the full budget. Empty under any other scheduler."""
    if spec.scheduler_name != "asha" or spec.epochs is None:
        return []
    options = Options.of(spec)
    epochs = [options.min_resource]
    while epochs[-1] < spec.epochs:
        epochs.append(epochs[-1] * options.reduction_factor)
    return [*epochs[:-1], spec.epochs]


def rung_counts(state: State) -> list[RungCount]:
    epochs, counts = rung_epochs(state.spec), []
    for epoch, following in zip(epochs, [*epochs[1:], math.inf], strict=False):
        reached = [trial for trial in state.trials if trial.current and trial.epoch >= epoch]
        paused = sum(trial.status == "paused" and trial.epoch < following for trial in reached)
        counts.append(RungCount(epoch, len(reached), paused))
    return counts


class _Rung:
    def __init__(self, epoch: int, factor: int) -> None:
        self.epoch, self._factor = epoch, factor
        self.entries: dict[int, Entry] = {}
        self.ranked: list[Entry] = []
        self.paused: list[Entry] = []  # a heap, which may still hold sets that have moved on

    def enter(self, entry: Entry) -> None:
        if old := self.entries.get(entry[1]):
            del self.ranked[bisect_left(self.ranked, old)]
        self.entries[entry[1]] = entry
        insort(self.ranked, entry)

    def promotes(self, entry: Entry, at_least: int = 0) -> bool:
        return bisect_left(self.ranked, entry) < max(len(self.ranked) // self._factor, at_least)


class Asha(Scheduler):
    def __init__(self, state: State, mutable: frozenset[str] | None) -> None:
        super().__init__(state, mutable)
        options, self._epochs = Options.of(self.spec), rung_epochs(self.spec)
        if options.min_resource > 1 and len(self._epochs) == 1:
            raise InputError(
                f"the first rung must come before the last epoch, {self.spec.epochs}. Lower it.",
                ("scheduler", "asha", "min_resource"),
            )
        self._rungs = [_Rung(epoch, options.reduction_factor) for epoch in self._epochs[:-1]]
        self._unranked: list[TrialState] = []  # paused where no rung can judge them
        for members in state.sets.values():
            self.observe(members[0])

    def until(self, trial: TrialState) -> int:
        members = self.repeats_of(trial)
        # A repeat that was added later catches up with the others in one go.
        target = max(trial.epoch + 1, *(other.epoch for other in members))
        rung = self._rung_at(trial)
        if rung and trial.status == "interrupted" and target == rung.epoch + 1:
            # A kill came either just before it paused here, or just after its promotion.
            entry = rung.entries.get(members[0].number)
            if not (entry and rung.promotes(entry)):
                return rung.epoch
        return self._epochs[min(bisect_left(self._epochs, target), len(self._rungs))]

    def judge(self, trial: TrialState) -> bool:
        """The stopping form, for a trial that has no checkpoint to pause at."""
        self.tell_once(
            "The trainer saved no checkpoint at a rung, so asha cannot pause and promote: it stops "
            "weak trials for good instead. Saving checkpoints lets it choose better."
        )
        if (verdict := self.verdict_of_repeats(trial)) is not None:
            return verdict
        rung, members = self._rung_at(trial), self.repeats_of(trial)
        entry = rung and self._entry(members, rung.epoch)
        if not (rung and entry):
            return True
        rung.enter(entry)
        return rung.promotes(entry, at_least=1)

    def observe(self, trial: TrialState) -> None:
        members = self.repeats_of(trial)
        furthest = max(member.epoch for member in members)
        for index, rung in enumerate(self._rungs):
            passed = self._epochs[index - 1] if index else 0
            is_due = not any(m.status in UNFINISHED and m.epoch < rung.epoch for m in members)
            if furthest > passed and is_due and (entry := self._entry(members, rung.epoch)):
                rung.enter(entry)
        if any(member.status in UNFINISHED for member in members):
            return
        for member in self._paused(members):
            here = self._rung_at(member)
            if here and (entry := here.entries.get(members[0].number)):
                heapq.heappush(here.paused, entry)
            else:
                self._unranked.append(member)

    def decide(self, drained: bool) -> list[Decision]:
        """The lowest rung's promotions come first."""
        trials, self._unranked = self._unranked, []
        for rung in self._rungs:
            while rung.paused and rung.promotes(rung.paused[0]):
                trials += self._paused_at(rung, heapq.heappop(rung.paused))
        if drained and not trials:
            trials = self._overdue_leader()
        return [Resume(trial) for trial in dict.fromkeys(trials)]

    def _overdue_leader(self) -> list[TrialState]:
        """A rung may hold too few to promote any. Its best goes on, so that the winner finishes."""
        for rung in self._rungs:
            leader = next((entry for entry in rung.ranked if not self._is_lost(entry)), None)
            if leader and (trials := self._paused_at(rung, leader)):
                return trials
        return []

    def _is_lost(self, entry: Entry) -> bool:
        members = self.repeats_of(self.state.trials[entry[1]])
        return not self._paused(members) and any(trial.status in _LOST for trial in members)

    def _paused(self, members: list[TrialState]) -> list[TrialState]:
        """One diverged repeat leaves a set without a score, so the rest need not go on."""
        if any(trial.status == "diverged" for trial in members):
            return []
        return [trial for trial in members if trial.status == "paused"]

    def _paused_at(self, rung: _Rung, entry: Entry) -> list[TrialState]:
        members = self.repeats_of(self.state.trials[entry[1]])
        is_fresh = rung.entries[entry[1]] == entry
        return [t for t in self._paused(members) if is_fresh and self._rung_at(t) is rung]

    def _rung_at(self, trial: TrialState) -> _Rung | None:
        """The highest rung that the trial has reached, unless that is the full budget."""
        index = bisect_right(self._epochs, trial.epoch) - 1
        return self._rungs[index] if 0 <= index < len(self._rungs) else None

    def _entry(self, members: list[TrialState], epoch: int) -> Entry | None:
        scores = [score for trial in members if (score := self._score(trial, epoch)) is not None]
        return (-fmean(scores), members[0].number) if scores else None

    def _score(self, trial: TrialState, epoch: int) -> float | None:
        """The signed score that the trial had on reaching `epoch`, or on ending short of it."""
        if trial.status == "diverged" and trial.epoch <= epoch:
            return -math.inf
        if trial.epoch < epoch and trial.status != "complete":
            return None
        objective, last_row = self.spec.objective, bisect_left(trial.history.epochs, epoch)
        rows = trial.history.finite(objective.metric)
        values = [objective.sign * value for row, value in rows if row <= last_row]
        return max(values if self.spec.score == "best" else values[-1:], default=None)

"""Asynchronous successive halving, with promotion.

Every trial trains to the first rung and pauses. One that is in the best share of all that have
reached its rung goes on to the next, but a rung never promotes more than that share: the new trials
of a sampler that learns outrank the old, so most would go on. Repeats move as one, by their mean.
A trial that goes on and comes to nothing gives its place back, so that the sampler soon learns
whether its neighbours fare the same.
"""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from typing import NamedTuple

from pydantic import Field

from sweep.errors import InputError
from sweep.search.means import is_feasible, is_spoilt, joint_standing, metrics_at
from sweep.search.schedulers.base import Decision, Resume, Scheduler
from sweep.spec.objective import UNSCORED, WORST, Standing
from sweep.spec.options import Count, Section, parse_options
from sweep.spec.schema import Spec
from sweep.store.state import UNFINISHED, State, TrialState

Entry = tuple[Standing, int]  # negated so that the best sorts first, and a trial's number
_LOST = ("failed", "diverged", "pruned")
_LAST = (-UNSCORED[0], -UNSCORED[1])  # the place of a configuration that has come to nothing


class Options(Section):
    """The options that a sweep file may give under `scheduler: {asha: ...}`."""

    min_resource: Count = 1  # the first rung's epoch
    reduction_factor: int = Field(3, ge=2)

    @classmethod
    def of(cls, spec: Spec) -> "Options":
        return parse_options(cls, (spec.scheduler or {})["asha"], ("scheduler", "asha"))


class RungCount(NamedTuple):
    """How many trials have reached the rung at `epoch`, and how many are paused there."""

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
    """The counts of each rung, lowest first. The list is empty under any scheduler but `asha`."""
    epochs, counts = rung_epochs(state.spec), []
    for epoch, following in zip(epochs, [*epochs[1:], math.inf], strict=False):
        reached = [trial for trial in state.trials if trial.current and trial.epoch >= epoch]
        paused = sum(trial.status == "paused" and trial.epoch < following for trial in reached)
        counts.append(RungCount(epoch, len(reached), paused))
    return counts


def _is_failure(trial: TrialState) -> bool:
    return trial.status == "failed" or trial.has_failed_extension


def _has_failed(repeats: list[TrialState]) -> bool:
    return is_spoilt(repeats) or all(map(_is_failure, repeats))


def _has_finished(repeats: list[TrialState]) -> bool:
    """Whether a configuration has a score for the full budget."""
    statuses = {trial.status for trial in repeats if not _is_failure(trial)}
    return statuses == {"complete"} and not is_spoilt(repeats)


class _Rung:
    def __init__(self, epoch: int, factor: int) -> None:
        self.epoch, self._factor = epoch, factor
        self.entries: dict[int, Entry] = {}
        self.ranked: list[Entry] = []
        # A heap, which may still hold configurations that have moved on.
        self.paused: list[Entry] = []
        self.promoted: set[int] = set()
        # Those that went past under another scheduler, and so neither make a place nor take one.
        self.exempt: set[int] = set()

    def enter(self, entry: Entry) -> None:
        if old := self.entries.get(entry[1]):
            del self.ranked[bisect_left(self.ranked, old)]
        self.entries[entry[1]] = entry
        insort(self.ranked, entry)

    def promotes(self, entry: Entry) -> bool:
        places = (len(self.ranked) - len(self.exempt)) // self._factor
        is_among_best = bisect_left(self.ranked, entry) < len(self.ranked) // self._factor
        return len(self.promoted) < places and is_among_best


class Asha(Scheduler):
    """The scheduler `asha`, which pauses trials at each rung and promotes the best of them."""

    shortens_trials = True

    def __init__(self, state: State, mutable: frozenset[str] | None) -> None:
        super().__init__(state, mutable)
        options, self._epochs = Options.of(self.spec), rung_epochs(self.spec)
        if options.min_resource > 1 and len(self._epochs) == 1:
            raise InputError(
                f"the first rung must come before the last epoch, {self.spec.epochs}. Lower it.",
                ("scheduler", "asha", "min_resource"),
            )
        self._rungs = [_Rung(epoch, options.reduction_factor) for epoch in self._epochs[:-1]]
        self._unranked: list[TrialState] = []  # paused behind a repeat, or where no rung can judge
        self._recalled: set[int] = set()  # trials that were stopped, and now train to the end
        for repeats in state.configurations.values():
            self.on_trial_end(repeats[0])

    def until(self, trial: TrialState) -> int:
        repeats = self.repeats_of(trial)
        # A repeat that was added later catches up with the others in one go. A fold stops at each
        # rung, since it may be the last to arrive there.
        target = max(trial.epoch + 1, *(t.epoch for t in repeats if not self.spec.folds), 0)
        rung = self._rung_at(trial)
        is_waiting = rung and target == rung.epoch + 1 and not self._has_left(trial, rung)
        if rung and is_waiting and trial.status == "interrupted":
            return rung.epoch  # a kill came just before it paused here
        return self._epochs[min(bisect_left(self._epochs, target), len(self._rungs))]

    def on_trial_report(self, trial: TrialState) -> bool:
        """The stopping form, for a trial that has no checkpoint to pause at."""
        self.tell_once(
            "The trainer saved no checkpoint at a rung, so asha cannot pause and promote: it stops "
            "weak trials for good instead. Saving checkpoints lets it choose better."
        )
        if trial.number in self._recalled:
            return True
        if (verdict := self.verdict_of_repeats(trial)) is not None:
            return verdict
        rung, repeats = self._rung_at(trial), self.repeats_of(trial)
        entry = rung and self._entry(repeats, rung.epoch)
        if not (rung and entry):
            return True
        rung.enter(entry)
        # A stop is for good, so the leader cannot wait for a place.
        if goes_on := rung.promotes(entry) or entry == rung.ranked[0]:
            rung.promoted.add(entry[1])
        return goes_on

    def on_trial_end(self, trial: TrialState) -> None:
        repeats = self.repeats_of(trial)
        furthest = max(trial.epoch for trial in repeats)
        for index, rung in enumerate(self._rungs):
            passed = self._epochs[index - 1] if index else 0
            unfinished = (each for each in repeats if each.status in UNFINISHED)
            is_due = all(t.epoch >= rung.epoch and self._has_left(t, rung) for t in unfinished)
            is_known = furthest > passed and (is_due or is_spoilt(repeats))
            if is_known and (entry := self._entry(repeats, rung.epoch)):
                rung.enter(entry)
                self._count_place(rung, entry, repeats)
        if any(trial.status in UNFINISHED for trial in repeats):
            return
        for trial in self._paused(repeats):
            here = self._rung_at(trial)
            if here and trial.epoch == furthest and (entry := here.entries.get(repeats[0].number)):
                heapq.heappush(here.paused, entry)
            else:
                self._unranked.append(trial)

    def decide(self, drained: bool) -> list[Decision]:
        """The lowest rung's promotions come first."""
        trials, self._unranked = self._unranked, []
        for rung in self._rungs:
            while rung.paused and rung.promotes(rung.paused[0]):
                trials += self._promote(rung, heapq.heappop(rung.paused))
        if drained and not trials:
            trials = self._overdue_leader() or self._stand_in()
        return [Resume(trial) for trial in dict.fromkeys(trials)]

    def _count_place(self, rung: _Rung, entry: Entry, repeats: list[TrialState]) -> None:
        """Notes whether the configuration of `entry` holds one of the rung's places."""
        standing, number = entry
        gone = [trial for trial in repeats if self._has_left(trial, rung)]
        # Without checkpoints, the early folds of a pruned configuration have left unasked.
        is_refused = self.spec.folds and any(
            t.status == "pruned" and not t.is_stopped for t in repeats
        )
        rung.exempt.discard(number)
        if standing == _LAST:
            rung.promoted.discard(number)
        elif gone and not is_refused:
            runs = self.state.runs
            is_judged = any(runs[t.run].spec.scheduler == self.spec.scheduler for t in gone)
            (rung.promoted if is_judged else rung.exempt).add(number)

    def _overdue_leader(self) -> list[TrialState]:
        """A rung may have no place left at the end. Its best goes on, so the winner finishes."""
        for rung in self._rungs:
            leader = next((entry for entry in rung.ranked if not self._is_lost(entry)), None)
            if leader and (trials := self._promote(rung, leader)):
                return trials
        return []

    def _stand_in(self) -> list[TrialState]:
        """If all that went on came to nothing, the best that was stopped trains to the end."""
        void = {number for rung in self._rungs for place, number in rung.ranked if place == _LAST}
        configurations = self.state.configurations.values()
        if any(_has_finished(each) and each[0].number not in void for each in configurations):
            return []
        for entry in (entry for rung in reversed(self._rungs) for entry in rung.ranked):
            repeats = self.repeats_of(self.state.trials[entry[1]])
            stopped = [
                t
                for t in repeats
                if t.status == "pruned" and not (t.is_stopped or t.number in self._recalled)
            ]
            if stopped and not is_spoilt(repeats):
                self._recalled.update(trial.number for trial in stopped)
                return stopped
        return []

    def _is_lost(self, entry: Entry) -> bool:
        repeats = self.repeats_of(self.state.trials[entry[1]])
        is_hit = any(trial.status in _LOST or trial.has_failed_extension for trial in repeats)
        return is_hit and not self._paused(repeats)

    def _paused(self, repeats: list[TrialState]) -> list[TrialState]:
        """A configuration's paused trials, or none if a repeat has left it no score."""
        if is_spoilt(repeats):
            return []
        return [trial for trial in repeats if trial.status == "paused"]

    def _promote(self, rung: _Rung, entry: Entry) -> list[TrialState]:
        """Gives a place to the trials of `entry` that are still paused at `rung`, if any are."""
        repeats = self.repeats_of(self.state.trials[entry[1]])
        is_fresh = rung.entries[entry[1]] == entry
        if trials := [t for t in self._paused(repeats) if is_fresh and self._rung_at(t) is rung]:
            rung.promoted.add(entry[1])
        return trials

    def _has_left(self, trial: TrialState, rung: _Rung) -> bool:
        """Whether the trial has gone on from `rung`, or has been told to."""
        if trial.status == "paused":
            return trial.epoch > rung.epoch and self._rung_at(trial) is not rung
        return trial.epoch > rung.epoch or any(t.epoch == rung.epoch for t in trial.earlier)

    def _rung_at(self, trial: TrialState) -> _Rung | None:
        """The highest rung that the trial has reached, unless that is the full budget."""
        index = bisect_right(self._epochs, trial.epoch) - 1
        return self._rungs[index] if 0 <= index < len(self._rungs) else None

    def _entry(self, repeats: list[TrialState], epoch: int) -> Entry | None:
        """A configuration's place at a rung, by those of its trials that have got there."""
        number, results = repeats[0].number, []
        if _has_failed(repeats):
            return _LAST, number
        for trial in repeats:
            has_arrived = trial.epoch >= epoch or trial.status == "complete"
            if has_arrived and (metrics := metrics_at(self.spec, trial, epoch)):
                results.append(metrics)
        if self.spec.folds and len(results) < self.spec.trials_each:
            return None  # a mean of some folds does not compare with a mean of all
        closeness, merit = joint_standing(self.spec, results)
        # A required metric may come only with the last epoch, and then undo a good start.
        if closeness == WORST and _has_finished(repeats) and not is_feasible(self.spec, repeats):
            return _LAST, number
        return ((-closeness, -merit), number) if results else None

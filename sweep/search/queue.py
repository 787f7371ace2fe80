"""Trials that wait for a worker, in groups that can train as one stack."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import NamedTuple

from sweep.spec.names import configuration_key
from sweep.store.state import State, TrialState

_WIDEST_AUTO_STACK, _WIDEST_MIXED_STACK = 64, 1024
# A sampler that learns needs results early, so only this share of its budget is in flight at once.
# docs/search.md shows what a larger one costs.
_INFORMED_SHARE, _SHARE_UNDER_AUTO = 1 / 16, 1 / 4
_BLIND_LOOKAHEAD = 8  # in stacks


class _Group(NamedTuple):
    """What trials must share to train in one stack."""

    until: int | None
    likeness: Hashable


class TrialQueue:
    """Waiting trials, in groups that differ only in the `may_differ_in_stack` parameters.

    A trial's "shape" is the rest of its parameters. If `may_differ_in_stack` is None, none stack.
    `is_blind` says that the sampler awaits no results, so that stacks may be as wide as they can.
    """

    def __init__(
        self, state: State, may_differ_in_stack: frozenset[str] | None, is_blind: bool
    ) -> None:
        self._state, self._may_differ, self._is_blind = state, may_differ_in_stack, is_blind
        self._groups: OrderedDict[_Group, deque[TrialState]] = OrderedDict()
        self._urgent: deque[tuple[TrialState, int | None]] = deque()
        self._count = 0  # in the groups
        self._widths: dict[str, int] = {}  # by shape, as workers have reported them
        self._alone: set[int] = set()
        self._is_mixed = False
        self.workers = 1

    def __len__(self) -> int:
        return self._count + len(self._urgent)

    def add(self, trial: TrialState, until: int | None, first: bool = False) -> None:
        """Queues a trial to train to the epoch `until`. With `first`, its group goes next."""
        likeness: Hashable = None
        if trial.number in self._alone:
            likeness = trial.number
        elif self._may_differ is not None:
            seed = None if self._is_mixed else trial.seed
            likeness = (self._shape(trial), seed, trial.fold, trial.saved or trial.parent_epoch)
        self._groups.setdefault(group := _Group(until, likeness), deque()).append(trial)
        self._count += 1
        if first:
            self._groups.move_to_end(group, last=False)

    def add_urgent(self, trial: TrialState, until: int | None) -> None:
        """Queues a trial to train alone, before any that `add` queues."""
        self._urgent.append((trial, until))

    def remove(self, trial: TrialState) -> bool:
        """Takes a trial out, and says whether it was waiting."""
        before = len(self)
        self._urgent = deque(entry for entry in self._urgent if entry[0] is not trial)
        for group, queue in list(self._groups.items()):
            if trial in queue:
                queue.remove(trial)
                self._count -= 1
                if not queue:
                    del self._groups[group]
        return len(self) < before

    def take(self, most: int) -> tuple[list[TrialState], int | None]:
        """Removes the next stack, of at `most` trials. Also gives the epoch at which it ends."""
        if self._urgent:
            trial, until = self._urgent.popleft()
            return [trial], until
        group, queue = next(iter(self._groups.items()))
        trials = [queue.popleft() for _ in range(min(len(queue), self._width(queue[0], most)))]
        if not queue:
            del self._groups[group]
        self._count -= len(trials)
        return trials, group.until

    def is_stack_ready(self, most: int) -> bool:
        """Whether the next stack, of at `most` trials, would gain nothing from more new ones."""
        if self._urgent or not self._count:
            return bool(self._urgent)
        queue = next(iter(self._groups.values()))
        # New trials cannot join those that are under way.
        if queue[0].saved:
            return True
        # Shapes may be mixed, so look ahead for more of this one, but not for ever.
        lookahead = self._widest() * (_BLIND_LOOKAHEAD if self._is_blind else 1)
        lookahead *= self._state.spec.folds or 1  # only trials of one fold share a stack
        return len(queue) >= self._width(queue[0], most) or self._count >= lookahead

    def mix(self) -> None:
        """Groups trials whatever their shapes and seeds, for workers that sort them into stacks."""
        if not self._is_mixed:
            groups, self._groups = self._groups, OrderedDict()
            self._is_mixed, self._count = True, 0
            for group, queue in groups.items():
                for trial in queue:
                    self.add(trial, group.until)

    def keep_alone(self, trial: TrialState) -> None:
        """Keeps the trial out of stacks from now on."""
        self._alone.add(trial.number)

    def limit_width(self, trial: TrialState, width: int) -> None:
        """Limits every stack of this trial's shape to `width` trials."""
        self._widths[self._shape(trial)] = width

    def _widest(self) -> int:
        spec = self._state.spec
        if self._may_differ is None:
            return 1
        if isinstance(spec.stack, int):
            return spec.stack
        widest = _WIDEST_MIXED_STACK if self._is_mixed else _WIDEST_AUTO_STACK
        if self._is_blind:
            return widest
        share = _SHARE_UNDER_AUTO if spec.sampler_name == "auto" else _INFORMED_SHARE
        return min(max(int(spec.configurations * share / self.workers), 1), widest)

    def _width(self, trial: TrialState, most: int) -> int:
        widest = min(self._widest(), most)
        return min(widest, self._widths.get(self._shape(trial), widest)) if widest > 1 else 1

    def _shape(self, trial: TrialState) -> str:
        if self._is_mixed:
            return ""
        shared = {k: v for k, v in trial.params.items() if k not in (self._may_differ or ())}
        return configuration_key(shared, self._state.run.defaults)

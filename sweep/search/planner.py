"""What a free worker trains next: waiting trials first, then new ones, gathered into stacks."""

import math
from collections import deque
from collections.abc import Callable, Hashable
from itertools import islice

from sweep.search.proposer import Proposer, check_sampler
from sweep.search.scheduler import Resume, create_scheduler
from sweep.spec.names import configuration, folder_name, identity
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.trainers.describe import Description
from sweep.trainers.messages import Assignment, Member, Verdict

WIDEST_AUTO_STACK = 64
# A sampler that learns needs results early, so only this share of its budget is in flight at once.
_INFORMED_SHARE = 1 / 8


class Planner:
    """Changes the state only through `record`, which is the journal's."""

    def __init__(
        self, state: State, record: Callable[..., None], description: Description, workers: int
    ) -> None:
        self._state, self._spec, self._record = state, state.spec, record
        self._per_member, self._workers = description.per_member, workers
        check_sampler(self._spec)
        self.sets = state.sets()
        self._proposer = Proposer(state, self.sets)
        self._scheduler = create_scheduler(state, description.mutable)
        self._names = {trial.name.lower() for trial in state.trials}
        self._waiting: dict[Hashable, deque[TrialState]] = {}
        self._waiting_count = self._in_flight = 0
        self._widths: dict[str, int] = {}
        self._alone: set[int] = set()
        self._attempts: dict[int, int] = {}

        roots = [members for members in self.sets.values() if members[0].parent is None]
        self._unproposed = max(self._spec.sets - len(roots), 0)
        seeds = range(self._spec.seed, self._spec.seed + self._spec.repeats)
        for members in [*islice(roots, self._spec.sets), *self._children()]:
            for trial in members:
                if trial.status in UNFINISHED and trial.seed in seeds:
                    self._enqueue(trial)
            if members[0].parent is None:
                for seed in sorted(set(seeds) - {trial.seed for trial in members}):
                    self._create(members[0].point or {}, seed)
        self._consult_scheduler()
        self.trials_left = self._waiting_count + self._unproposed * self._spec.repeats
        self._share = math.ceil(self.trials_left / workers) or 1

    @property
    def is_exhausted(self) -> bool:
        """Whether the space holds fewer sets than the file asks for."""
        return not self._unproposed and len(self.sets) < (self._spec.trials or 0)

    def prepare(self) -> bool:
        """Lines up the next assignment, and says whether there is one."""
        self._consult_scheduler()
        while self._unproposed and not self._is_stack_ready():
            self._propose()
        if not self._waiting:
            self._consult_scheduler()
        return bool(self._waiting)

    def assign(self) -> Assignment | None:
        if not self.prepare():
            return None
        key, queue = next(iter(self._waiting.items()))
        trials = [queue.popleft() for _ in range(min(len(queue), self._width(queue[0])))]
        if not queue:
            del self._waiting[key]
        self._waiting_count -= len(trials)
        self._in_flight += len(trials)
        until, judged = self._scheduler.until(trials[0]), self._scheduler.judges_every_epoch
        return Assignment(list(map(self._member, trials)), until, judged, self._share)

    def judge(self, trial: TrialState) -> Verdict:
        return Verdict(self._scheduler.judge(trial), self._scheduler.until(trial))

    def take_back(self, trial: TrialState, alone: bool = False, width: int | None = None) -> None:
        """Takes a trial back from a worker. If it is unfinished, it waits for the next one."""
        self._in_flight -= 1
        if alone:
            self._alone.add(trial.number)
        if width:
            self._widths[self._shape(trial)] = width
        if trial.status in UNFINISHED:
            self._enqueue(trial)
        else:
            self._proposer.observe(self._state.set_key(trial))
            self._scheduler.observe(trial)

    def _children(self) -> list[list[TrialState]]:
        return [members for members in self.sets.values() if members[0].parent is not None]

    def _consult_scheduler(self) -> None:
        drained = not (self._waiting or self._in_flight or self._unproposed)
        for decision in self._scheduler.decide(drained):
            if isinstance(decision, Resume):
                self._record("reopen", trial=decision.trial.number)
                self._enqueue(decision.trial)
            else:
                self._create(decision.params, decision.parent.seed, decision.parent)

    def _is_stack_ready(self) -> bool:
        if not self._waiting:
            return False
        queue = next(iter(self._waiting.values()))
        # Shapes may be mixed, so look ahead for more of this one, but not for ever.
        lookahead = self._widest() * (8 if self._proposer.is_blind else 1)
        return len(queue) >= self._width(queue[0]) or self._waiting_count >= lookahead

    def _widest(self) -> int:
        if self._per_member is None:
            return 1
        if isinstance(self._spec.stack, int):
            return self._spec.stack
        if self._proposer.is_blind:
            return WIDEST_AUTO_STACK
        share = int(self._spec.sets * _INFORMED_SHARE / self._workers)
        return min(max(share, 1), WIDEST_AUTO_STACK)

    def _width(self, trial: TrialState) -> int:
        widest = min(self._widest(), self._share)
        return min(widest, self._widths.get(self._shape(trial), widest)) if widest > 1 else 1

    def _shape(self, trial: TrialState) -> str:
        shared = {k: v for k, v in trial.params.items() if k not in (self._per_member or ())}
        return configuration(shared, self._state.run.defaults)

    def _enqueue(self, trial: TrialState) -> None:
        key: Hashable = None
        if trial.number in self._alone:
            key = trial.number
        elif self._per_member is not None:
            start = trial.saved or trial.parent_epoch
            key = (self._shape(trial), trial.seed, start, self._scheduler.until(trial))
        self._waiting.setdefault(key, deque()).append(trial)
        self._waiting_count += 1

    def _propose(self) -> None:
        params = self._proposer.propose()
        if params is None:
            self._unproposed = 0
            return
        self._unproposed -= 1
        for repeat in range(self._spec.repeats):
            self._create(params, self._spec.seed + repeat)

    def _create(self, params: Params, seed: int, parent: TrialState | None = None) -> None:
        origin = {"parent": parent.number, "parent_epoch": parent.saved} if parent else {}
        draft = TrialState(len(self._state.trials), "", params, seed)
        if parent:
            draft.parent, draft.parent_epoch = parent.number, parent.saved
        key = self._state.set_key(draft)
        digest = identity(self._spec, key, seed)
        names = (folder_name(params, self._spec.space.swept, digest, n) for n in range(8, 33))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        self._record("trial", trial=draft.number, name=name, params=params, seed=seed, **origin)
        trial = self._state.trials[-1]
        self.sets.setdefault(key, []).append(trial)
        self._proposer.observe(key)
        self._enqueue(trial)

    def _member(self, trial: TrialState) -> Member:
        attempt = self._attempts[trial.number] = self._attempts.get(trial.number, trial.attempt) + 1
        objective, records = self._spec.objective, [(0, -math.inf)]
        for index, value in trial.history.finite(objective.metric):
            if objective.sign * value > records[-1][1]:
                records.append((trial.history.epochs[index], objective.sign * value))
        parent = None
        if trial.parent is not None:
            parent = (self._state.trials[trial.parent].name, trial.parent_epoch)
        return Member(
            trial.number,
            trial.name,
            trial.params if trial.point is None else trial.point,
            trial.seed,
            attempt,
            trial.epoch,
            trial.attempt,
            records,
            parent,
        )

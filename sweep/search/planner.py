"""What a free worker trains next: waiting trials first, then new ones, gathered into stacks."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from sweep.search.catalogue import create_scheduler
from sweep.search.proposer import BLIND_SAMPLERS, Proposer
from sweep.search.scheduler import Resume, Retire
from sweep.spec.names import configuration, folder_name, identity
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.trainers.describe import Description
from sweep.trainers.messages import Assignment, Member, Verdict

WIDEST_AUTO_STACK = 64
# A sampler that learns needs results early, so only this share of its budget is in flight at once.
# docs/search.md shows what a larger one costs.
_INFORMED_SHARE = 1 / 16


class _Lane(NamedTuple):
    """Trials that wait in one lane may share an assignment."""

    until: int | None
    likeness: Hashable


class Planner:
    """Changes the state only through `record`, which is the journal's.

    `notices` gathers what the user should be told. Whoever prints one removes it.
    """

    def __init__(
        self, state: State, record: Callable[..., None], description: Description, workers: int
    ) -> None:
        self._state, self._spec, self._record = state, state.spec, record
        self._per_member = description.per_member
        self.sets = state.sets()
        self._proposer = Proposer(state, self.sets)
        self._scheduler = create_scheduler(state, self.sets, description.mutable)
        if self._is_search_new():
            self._proposer.check()
            self._scheduler.check()
        self.notices = self._scheduler.notices
        self._is_blind = (
            self._spec.sampler_name in BLIND_SAMPLERS or self._scheduler.starts_together
        )
        self._names = {trial.name.lower() for trial in state.trials}
        self._waiting: OrderedDict[_Lane, deque[TrialState]] = OrderedDict()
        self._waiting_count = self._in_flight = 0
        self._widths: dict[str, int] = {}
        self._alone: set[int] = set()
        self._attempts: dict[int, int] = {}

        roots = [members for members in self.sets.values() if members[0].parent is None]
        self._unproposed = max(self._spec.sets - len(roots), 0)
        seeds = range(self._spec.seed, self._spec.seed + self._spec.repeats)
        for members in state.requested(self.sets):
            for trial in members:
                if trial.status in UNFINISHED:
                    self._enqueue(trial)
            if members[0].parent is None:
                for seed in sorted(set(seeds) - {trial.seed for trial in members}):
                    self._create(members[0].point or {}, seed)
        self._consult_scheduler()
        self.trials_left = self._unfinished()
        if self.trials_left:
            # Any of these may be called back, and would need a worker then.
            self.trials_left += sum(t.status == "paused" and t.current for t in state.trials)
        self.expect_workers(workers)

    @property
    def is_exhausted(self) -> bool:
        """Whether the space holds fewer sets than the file asks for."""
        roots = len(self.sets) - len(self._children())
        return not self._unproposed and roots < (self._spec.trials or 0)

    def expect_workers(self, workers: int) -> None:
        """A cluster's size is known only as it comes up."""
        self._workers = max(workers, 1)
        self._share = math.ceil(self.trials_left / self._workers) or 1

    def prepare(self) -> bool:
        """Lines up the next assignment, and says whether there is one."""
        self._consult_scheduler()
        while self._unproposed and (self._scheduler.starts_together or not self._is_stack_ready()):
            self._propose()
        if not self._waiting:
            self._consult_scheduler()
        return bool(self._waiting)

    def assign(self) -> Assignment | None:
        if not self.prepare():
            return None
        lane, queue = next(iter(self._waiting.items()))
        trials = [queue.popleft() for _ in range(min(len(queue), self._width(queue[0])))]
        if not queue:
            del self._waiting[lane]
        self._waiting_count -= len(trials)
        self._in_flight += len(trials)
        members = list(map(self._member, trials))
        return Assignment(members, lane.until, self._scheduler.judges_every_epoch, self._share)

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
            self._proposer.observe(self.sets[self._state.set_key(trial)])
            self._scheduler.observe(trial)

    def _is_search_new(self) -> bool:
        """Checking may import Optuna, which a study that is only run again can do without."""
        if not self._state.trials or len(self._state.runs) < 2:
            return True
        before, keys = self._state.runs[-2].spec, ("sampler", "scheduler", "params", "epochs")
        return any(getattr(before, key) != getattr(self._spec, key) for key in keys)

    def _children(self) -> list[list[TrialState]]:
        return [members for members in self.sets.values() if members[0].parent is not None]

    def _unfinished(self) -> int:
        return self._waiting_count + self._in_flight + self._unproposed * self._spec.repeats

    def _consult_scheduler(self) -> None:
        for decision in self._scheduler.decide(drained=not self._unfinished()):
            if isinstance(decision, Resume):
                self._record("reopen", trial=decision.trial.number)
                # Ahead of new trials, so that a good result comes early.
                self._waiting.move_to_end(self._enqueue(decision.trial), last=False)
            elif isinstance(decision, Retire):
                trial = decision.trial
                self._record("end", trial=trial.number, status="pruned", time=trial.finished_at)
            else:
                parent = decision.parent
                origin = {"parent": parent.number, "parent_epoch": parent.saved}
                self._create(decision.params, parent.seed, **origin)

    def _is_stack_ready(self) -> bool:
        if not self._waiting:
            return False
        queue = next(iter(self._waiting.values()))
        # New trials cannot join those that are under way.
        if queue[0].saved:
            return True
        # Shapes may be mixed, so look ahead for more of this one, but not for ever.
        lookahead = self._widest() * (8 if self._is_blind else 1)
        return len(queue) >= self._width(queue[0]) or self._waiting_count >= lookahead

    def _widest(self) -> int:
        if self._per_member is None:
            return 1
        if isinstance(self._spec.stack, int):
            return self._spec.stack
        if self._is_blind:
            return WIDEST_AUTO_STACK
        share = int(self._spec.sets * _INFORMED_SHARE / self._workers)
        return min(max(share, 1), WIDEST_AUTO_STACK)

    def _width(self, trial: TrialState) -> int:
        # The last rungs hold few trials, which one wide stack would keep from the other workers.
        share = (
            math.ceil(self._unfinished() / self._workers) if self._spec.scheduler else self._share
        )
        widest = min(self._widest(), share)
        return min(widest, self._widths.get(self._shape(trial), widest)) if widest > 1 else 1

    def _shape(self, trial: TrialState) -> str:
        shared = {k: v for k, v in trial.params.items() if k not in (self._per_member or ())}
        return configuration(shared, self._state.run.defaults)

    def _enqueue(self, trial: TrialState) -> _Lane:
        likeness: Hashable = None
        if trial.number in self._alone:
            likeness = trial.number
        elif self._per_member is not None:
            likeness = (self._shape(trial), trial.seed, trial.saved or trial.parent_epoch)
        lane = _Lane(self._scheduler.until(trial), likeness)
        self._waiting.setdefault(lane, deque()).append(trial)
        self._waiting_count += 1
        return lane

    def _propose(self) -> None:
        proposal = self._proposer.propose()
        if proposal is None:
            self._unproposed = 0
            return
        self._unproposed -= 1
        for repeat in range(self._spec.repeats):
            facts = {"notes": proposal.notes} if proposal.notes and not repeat else {}
            self._create(proposal.params, self._spec.seed + repeat, **facts)

    def _create(self, params: Params, seed: int, **facts: Any) -> None:
        draft = TrialState(len(self._state.trials), "", params, seed, **facts)
        key = self._state.set_key(draft)
        digest = identity(self._spec, key, seed)
        names = (folder_name(params, self._spec.space.swept, digest, n) for n in range(8, 33))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        self._record("trial", trial=draft.number, name=name, params=params, seed=seed, **facts)
        trial = self._state.trials[-1]
        self.sets.setdefault(key, []).append(trial)
        self._proposer.observe(self.sets[key])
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
            trial.void,
        )

"""What a free worker trains next: waiting trials first, then new ones."""

import math
from collections.abc import Callable
from typing import Any

from sweep.search.catalogue import create_scheduler
from sweep.search.lanes import Lanes
from sweep.search.proposer import BLIND_SAMPLERS, Proposer
from sweep.search.scheduler import Resume, Retire
from sweep.spec.names import folder_name, identity
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.trainers.describe import Description
from sweep.trainers.messages import Assignment, Member, Verdict


class Planner:
    """Changes the state only through `record`, which is the journal's.

    `notices` gathers what the user should be told. Whoever prints one removes it.
    """

    def __init__(
        self, state: State, record: Callable[..., None], description: Description, workers: int
    ) -> None:
        self._state, self._spec, self._record = state, state.spec, record
        self._proposer = Proposer(state)
        self._scheduler = create_scheduler(state, description.mutable)
        if self._is_search_new():
            self._proposer.check()
            self._scheduler.check()
        self.notices = self._scheduler.notices
        is_blind = self._spec.sampler_name in BLIND_SAMPLERS or self._scheduler.starts_together
        self._waiting = Lanes(state, description.per_member, is_blind)
        self._names = {trial.name.lower() for trial in state.trials}
        self._in_flight = 0
        self._attempts: dict[int, int] = {}
        self._unproposed = max(self._spec.sets - len(state.roots()), 0)
        for members in state.requested():
            self._take_up(members)
        self._consult_scheduler()
        self.trials_left = self._unfinished()
        if self.trials_left:
            # Any of these may be called back, and would need a worker then.
            self.trials_left += sum(t.status == "paused" and t.current for t in state.trials)
        self.expect_workers(workers)

    @property
    def is_exhausted(self) -> bool:
        """Whether the space holds fewer sets than the file asks for."""
        return not self._unproposed and len(self._state.roots()) < (self._spec.trials or 0)

    def expect_workers(self, workers: int) -> None:
        """A cluster's size is known only as it comes up."""
        self._waiting.workers = max(workers, 1)
        self._share = math.ceil(self.trials_left / self._waiting.workers) or 1

    def prepare(self) -> bool:
        """Lines up the next assignment, and says whether there is one."""
        self._consult_scheduler()
        while self._unproposed and (
            self._scheduler.starts_together or not self._waiting.is_stack_ready(self._fair_width())
        ):
            self._propose()
        if not self._waiting:
            self._consult_scheduler()
        return bool(self._waiting)

    def assign(self) -> Assignment | None:
        if not self.prepare():
            return None
        trials, until = self._waiting.take(self._fair_width())
        self._in_flight += len(trials)
        members = list(map(self._member, trials))
        return Assignment(members, until, self._scheduler.judges_every_epoch, self._share)

    def judge(self, trial: TrialState) -> Verdict:
        return Verdict(self._scheduler.judge(trial), self._scheduler.until(trial))

    def take_back(self, trial: TrialState, alone: bool = False, width: int | None = None) -> None:
        """Takes a trial back from a worker. If it is unfinished, it waits for the next one."""
        self._in_flight -= 1
        if alone:
            self._waiting.keep_alone(trial)
        if width:
            self._waiting.limit_width(trial, width)
        if trial.status in UNFINISHED:
            self._enqueue(trial)
        else:
            self._proposer.observe(self._state.set_of(trial))
            self._scheduler.observe(trial)

    def _is_search_new(self) -> bool:
        """Checking may import Optuna, which a study that is only run again can do without."""
        if not self._state.trials or len(self._state.runs) < 2:
            return True
        before, keys = self._state.runs[-2].spec, ("sampler", "scheduler", "params", "epochs")
        return any(getattr(before, key) != getattr(self._spec, key) for key in keys)

    def _take_up(self, members: list[TrialState]) -> None:
        """Queues what an earlier run left of a set, and the repeats that it lacks."""
        for trial in members:
            if trial.status in UNFINISHED:
                self._enqueue(trial)
        if members[0].parent is None:
            for seed in sorted(set(self._spec.seeds) - {trial.seed for trial in members}):
                self._create(members[0].point or {}, seed)

    def _unfinished(self) -> int:
        return len(self._waiting) + self._in_flight + self._unproposed * self._spec.repeats

    def _fair_width(self) -> int:
        # The last rungs hold few trials, which one wide stack would keep from the other workers.
        if self._spec.scheduler:
            return math.ceil(self._unfinished() / self._waiting.workers)
        return self._share

    def _consult_scheduler(self) -> None:
        for decision in self._scheduler.decide(drained=not self._unfinished()):
            if isinstance(decision, Resume):
                self._record("reopen", trial=decision.trial.number)
                self._enqueue(decision.trial, first=True)  # so that a good result comes early
            elif isinstance(decision, Retire):
                trial = decision.trial
                self._record("end", trial=trial.number, status="pruned", time=trial.finished_at)
            else:
                parent = decision.parent
                origin = {"parent": parent.number, "parent_epoch": parent.saved}
                self._create(decision.params, parent.seed, **origin)

    def _enqueue(self, trial: TrialState, first: bool = False) -> None:
        self._waiting.add(trial, self._scheduler.until(trial), first)

    def _propose(self) -> None:
        proposal = self._proposer.propose()
        if proposal is None:
            self._unproposed = 0
            return
        self._unproposed -= 1
        for seed in self._spec.seeds:
            facts = {"notes": proposal.notes} if proposal.notes and seed == self._spec.seed else {}
            self._create(proposal.params, seed, **facts)

    def _create(self, params: Params, seed: int, **facts: Any) -> None:
        draft = TrialState(len(self._state.trials), "", params, seed, **facts)
        digest = identity(self._spec, self._state.set_key(draft), seed)
        names = (folder_name(params, self._spec.space.swept, digest, n) for n in range(8, 33))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        self._record("trial", trial=draft.number, name=name, params=params, seed=seed, **facts)
        trial = self._state.trials[-1]
        self._proposer.observe(self._state.set_of(trial))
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

"""What a free worker trains next: waiting trials first, then new ones."""

import math
import time
from collections.abc import Callable, Iterable
from itertools import pairwise, product
from typing import Any, cast

from sweep.protocol import AssignedTrial, Assignment, Event, TrialEvent, Verdict
from sweep.search.queue import TrialQueue
from sweep.search.samplers.proposer import Loader, Proposal, Proposer, trial_with
from sweep.search.schedulers.base import Resume, Retire
from sweep.search.schedulers.catalogue import create_scheduler
from sweep.spec.names import folder_name, identity
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.store.training import Training
from sweep.usercode.description import Description

Facts = dict[str, Any]  # the optional fields of a TrialEvent. None and {} are left out


class Planner:
    """Changes the state only through `record`, which is the journal's.

    `notices` gathers what the user should be told. Whoever prints one removes it. Unless it
    `is_searching`, it plans only added trials and reruns, and those train in full.
    """

    def __init__(
        self,
        state: State,
        record: Callable[[Event], None],
        description: Description,
        workers: int,
        load_sampler: Loader,
        is_searching: bool = True,
    ) -> None:
        self.is_searching = is_searching
        self._state, self._spec, self._record = state, state.spec, record
        self._proposer = Proposer(state, load_sampler)
        self.why_exhausted = self._proposer.why_exhausted
        self._scheduler = create_scheduler(state, description.mutable)
        if self._is_search_new():
            self._proposer.check()
            self._scheduler.check()
        self.notices = self._scheduler.notices
        is_blind = self._proposer.is_blind or self._scheduler.keeps_population
        self._waiting = TrialQueue(state, description.may_differ_in_stack, is_blind)
        self._names = {trial.first_name.lower() for trial in state.trials}
        self._in_flight = 0
        self._attempts: dict[int, int] = {}
        self._astray: set[int] = set()  # reruns that are training with a later stage's parameters
        self._unproposed = self._count_unproposed()
        self._has_suggestions = state.has_suggestions
        self._withheld = 0  # configurations that the sampler could not give with what it knew
        for repeats in state.requested():
            if is_searching or repeats[0].request:
                self._take_up(repeats)
        self._take_up_confirmation()
        self._consult_scheduler()
        self.trials_left = self._unfinished()
        if self.trials_left and is_searching:
            # Any of these may be called back, and would need a worker then.
            self.trials_left += sum(t.status == "paused" and t.current for t in state.trials)
        self.expect_workers(workers)

    @property
    def is_exhausted(self) -> bool:
        """Whether the sampler had fewer configurations than the file asks for."""
        count = len(self._state.roots()) + len(self._state.imported)
        return self.is_searching and not self._unproposed and count < (self._spec.trials or 0)

    @property
    def most_trials_left(self) -> int:
        """As `trials_left`, if the function turns out to suggest parameters."""
        more = self._spec.most_configurations - self._spec.configurations
        return self.trials_left + more * self._spec.trials_each

    def on_suggestion(self) -> None:
        """The first shows that the space is larger than the sweep file says."""
        if not self._has_suggestions:
            self._has_suggestions, self._withheld = True, 0
            self._unproposed = self._count_unproposed()

    @property
    def trials_waiting(self) -> int:
        """How many more trials could train now, if there were workers for them."""
        return self._unfinished() - self._in_flight

    def expect_workers(self, workers: int) -> None:
        """A cluster's size is known only as it comes up."""
        self._waiting.workers = max(workers, 1)
        self._share = math.ceil(self.trials_left / self._waiting.workers) or 1

    def mix_stacks(self) -> None:
        """From now on, offers trials of any shapes and seeds together."""
        self._waiting.mix()

    def add(self, values: Params, request: str) -> TrialState | None:
        """Puts a configuration with these `values` first. None if the study has every such one."""
        declared = {name: v for name, v in values.items() if name in self._state.run.spec.params}
        is_new = trial_with(self._state, values) is None
        if not (proposal := self._proposer.propose_with(declared) if is_new else None):
            return None
        asked = {name: value for name, value in values.items() if name not in declared}
        first = self._create_repeats(proposal, {"request": request, "asked": asked})
        self._unproposed = min(self._unproposed, self._count_unproposed())
        self.trials_left += self._spec.trials_each
        return first

    def stop(self, trial: TrialState) -> None:
        """Ends an unfinished or paused trial for good. One that a worker has must still return."""
        is_here = self._waiting.remove(trial) or trial.status == "paused"
        self._record({"event": "stop", "trial": trial.number, "time": round(time.time(), 3)})
        if is_here:
            self._on_trial_end(trial)

    def prepare(self) -> bool:
        """Lines up the next assignment, and says whether there is one.

        This and `assign` raise InputError if the user's own sampler fails.
        """
        self._proposer.catch_up()
        self._consult_scheduler()
        while (
            self._unproposed
            and not self._proposer.is_waiting
            and (
                self._scheduler.keeps_population
                or not self._waiting.is_stack_ready(self._fair_width())
            )
        ):
            self._propose()
        if not self._waiting:
            self._consult_scheduler()
        return bool(self._waiting)

    def assign(self) -> Assignment | None:
        """The next stack of trials to train, if any is ready."""
        if not self.prepare():
            return None
        trials, until = self._waiting.take(self._fair_width())
        self._in_flight += len(trials)
        assigned = list(map(self._assigned, trials))
        asks = self._scheduler.decides_every_epoch and any(map(self._is_scheduled, trials))
        return Assignment(assigned, until, asks, self._share)

    def on_setback(self, trial: TrialState, epoch: int) -> None:
        """Takes note that a trial lacks its latest checkpoint, and goes on from `epoch`."""
        if trial.confirms is not None and epoch < self._stage_of(trial)[0].parent_epoch:
            self._astray.add(trial.number)

    def on_trial_report(self, trial: TrialState) -> Verdict:
        """The scheduler's answer to a trial that waits after a report."""
        if trial.is_stopped or not self._is_scheduled(trial):
            return Verdict(not trial.is_stopped, self._spec.epochs)
        # A trial that trains its epochs again has earned them once already.
        go_on = trial.shown is not trial.latest or self._scheduler.on_trial_report(trial)
        return Verdict(go_on, self._scheduler.until(trial))

    def on_trial_returned(
        self, trial: TrialState, alone: bool = False, width: int | None = None
    ) -> None:
        """Takes a trial back from a worker. If it is unfinished, it waits for the next one."""
        self._in_flight -= 1
        if alone:
            self._waiting.keep_alone(trial)
        if width:
            self._waiting.limit_width(trial, width)
        if not self._keep_going(trial):
            self._on_trial_end(trial)

    def _keep_going(self, trial: TrialState) -> bool:
        """Queues a trial if it is unfinished, and says whether it was."""
        is_astray = trial.number in self._astray
        self._astray.discard(trial.number)
        # A rerun pauses only between two of its stages.
        if is_astray or (trial.status == "paused" and trial.confirms is not None):
            self._record({"event": "reopen", "trial": trial.number, "restart": is_astray})
        if is_unfinished := trial.status in UNFINISHED:
            self._enqueue(trial)
        return is_unfinished

    def _on_trial_end(self, trial: TrialState) -> None:
        unused = [name for name in trial.asked or () if name not in trial.suggested]
        if unused and trial.status == "complete":
            self.notices.append(
                f"Warning: trial {trial.number}'s function never asked for {', '.join(unused)}."
            )
        if trial.current:
            self._proposer.observe(self._state.repeats_of(trial))
            self._scheduler.on_trial_end(trial)
        if self._withheld and self._proposer.may_reconsider:
            self._unproposed, self._withheld = self._withheld, 0

    def _is_scheduled(self, trial: TrialState) -> bool:
        return self.is_searching and trial.confirms is None

    def _count_unproposed(self) -> int:
        return max(self._state.wanted - len(self._state.roots()), 0) if self.is_searching else 0

    def _is_search_new(self) -> bool:
        """Checking may import Optuna, which a study that is only run again can do without."""
        if not self._state.trials or len(self._state.runs) < 2:
            return True
        before, keys = self._state.runs[-2].spec, ("sampler", "scheduler", "params", "epochs")
        return any(getattr(before, key) != getattr(self._spec, key) for key in keys)

    def _take_up(self, repeats: list[TrialState]) -> None:
        """Queues what an earlier run left of a configuration, and the repeats that it lacks."""
        for trial in repeats:
            self._keep_going(trial)
        if (first := repeats[0]).parent is None:
            facts: Facts = {"draw": first.draw, "request": first.request, "asked": first.asked}
            self._create_lacking(repeats, first, self._spec.seeds_and_folds, facts)

    def _take_up_confirmation(self) -> None:
        """Queues the reruns that the newest confirmation lacks, or has not finished."""
        state, folds = self._state, range(self._spec.folds) if self._spec.folds else [None]
        for trial in state.reruns:
            self._keep_going(trial)
        for confirmation in state.valid_confirmations[:1]:
            for number in confirmation.contenders:
                first = state.trials[number]
                reruns = state.confirmations.reruns(confirmation, number)
                facts: Facts = {"draw": first.draw, "confirms": number}
                self._create_lacking(reruns, first, product(confirmation.seeds, folds), facts)

    def _create_lacking(
        self,
        present: list[TrialState],
        like: TrialState,
        seeds_and_folds: Iterable[tuple[int, int | None]],
        facts: Facts,
    ) -> None:
        have = {(trial.seed, trial.fold) for trial in present}
        for seed, fold in (each for each in seeds_and_folds if each not in have):
            self._create(self._state.declared_of(like), seed, facts | {"fold": fold})

    def _unfinished(self) -> int:
        return len(self._waiting) + self._in_flight + self._unproposed * self._spec.trials_each

    def _fair_width(self) -> int:
        # The last rungs hold few trials, which one wide stack would keep from the other workers.
        if self._spec.scheduler:
            return math.ceil(self._unfinished() / self._waiting.workers)
        return self._share

    def _consult_scheduler(self) -> None:
        is_drained = not self._unfinished()
        for decision in self._scheduler.decide(is_drained) if self.is_searching else ():
            if isinstance(decision, Resume):
                if decision.trial.is_stopped:
                    continue
                self._record({"event": "reopen", "trial": decision.trial.number})
                self._enqueue(decision.trial, first=True)  # so that a good result comes early
            elif isinstance(decision, Retire):
                trial = decision.trial
                self._record(
                    {
                        "event": "end",
                        "trial": trial.number,
                        "status": "pruned",
                        "time": trial.finished_at,
                    }
                )
            else:
                parent = decision.parent
                facts: Facts = {"parent": parent.number, "parent_epoch": parent.saved}
                self._create(decision.params, parent.seed, facts)

    def _enqueue(self, trial: TrialState, first: bool = False) -> None:
        stage, until = self._stage_of(trial)
        if self._is_scheduled(trial):
            until = self._scheduler.until(trial)
        if stage is not trial:
            self._waiting.keep_alone(trial)  # since stacks are formed by `params`
        if trial.request and not trial.attempt:
            self._waiting.add_urgent(trial, until)
        else:
            self._waiting.add(trial, until, first)

    def _stage_of(self, trial: TrialState) -> tuple[TrialState, int | None]:
        """The trial whose parameters this one trains with next, and the epoch at which they end.

        That is itself, but a rerun of a `pbt` child goes through those of each ancestor first.
        """
        if trial.confirms is None:
            return trial, self._spec.epochs
        line = self._state.lineage_of(trial)
        for ancestor, child in pairwise(line):
            if trial.saved < child.parent_epoch:
                return ancestor, child.parent_epoch
        return line[-1] if line[1:] else trial, self._spec.epochs

    def _propose(self) -> None:
        proposal = self._proposer.propose()
        if proposal is None:
            if not self._proposer.is_waiting:
                # Set aside, so that a scheduler which waits for the last trials goes on.
                self._withheld, self._unproposed = self._unproposed, 0
            return
        self._unproposed -= 1
        self._create_repeats(proposal, {})

    def _create_repeats(self, proposal: Proposal, facts: Facts) -> TrialState:
        """Creates a new configuration's trials, and gives the first."""
        (params, notes, places), number = proposal, len(self._state.trials)
        facts = facts | {"draw": None if places is None else number, "places": places}
        for index, (seed, fold) in enumerate(self._spec.seeds_and_folds):
            self._create(params, seed, facts | {"fold": fold, "notes": None if index else notes})
        return self._state.trials[number]

    def _create(self, params: Params, seed: int, facts: Facts) -> None:
        draft = TrialState(len(self._state.trials), "", params, seed, Training(0))
        draft.draw, draft.parent, fold = facts.get("draw"), facts.get("parent"), facts.get("fold")
        draft.parent_epoch = facts.get("parent_epoch", 0)
        digest = identity(self._spec, self._state.key_of(draft), seed, fold)
        names = (folder_name(params, self._spec.space.swept, digest, n, fold) for n in range(8, 33))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        event = TrialEvent(event="trial", trial=draft.number, name=name, params=params, seed=seed)
        given = {key: value for key, value in facts.items() if value not in (None, {})}
        self._record(cast(TrialEvent, event | given))
        trial = self._state.trials[-1]
        if trial.current:
            self._proposer.observe(self._state.repeats_of(trial))
        self._enqueue(trial)

    def _assigned(self, trial: TrialState) -> AssignedTrial:
        attempt = self._attempts[trial.number] = self._attempts.get(trial.number, trial.attempt) + 1
        parent = None
        if trial.parent is not None:
            parent = (self._state.trials[trial.parent].name, trial.parent_epoch)
        before = trial.earlier[-1] if trial.earlier else None
        result = before if before and before.status == "complete" else None
        return AssignedTrial(
            trial.number,
            trial.name,
            self._state.declared_of(self._stage_of(trial)[0]),
            trial.seed,
            attempt,
            trial.latest.epoch,
            trial.attempt,
            trial.latest.history.records(self._spec),
            parent,
            trial.latest.void,
            before.attempt if before else 0,
            result is not None,
            result.epoch if result and result.budget < trial.latest.budget else 0,
            fold=trial.fold,
            draw=self._state.draw_of(trial),
            suggested=(trial.asked or {}) | {name: trial.params[name] for name in trial.suggested},
            first_name=trial.first_name,
        )

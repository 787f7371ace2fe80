"""Population based training, a generation at a time.

The whole population pauses at the same epoch. The worst retire, and their places go to children of
the best. So the outcome depends on neither the number of workers nor who finished first.
"""

import random

from pydantic import Field

from sweep.errors import InputError
from sweep.search.means import metrics_at
from sweep.search.schedulers.base import Decision, Resume, Retire, Scheduler, Spawn
from sweep.search.schedulers.mutation import Mutator, mutable_names
from sweep.spec.objective import UNSCORED, Standing
from sweep.spec.options import Count, Section, parse_options
from sweep.store.state import State, TrialState

_KEY = ("scheduler", "pbt")
_TRIES = 20  # at a mutation that nobody has yet


class Options(Section):
    """The options that a sweep file may give under `scheduler: {pbt: ...}`."""

    interval: Count | None = None  # epochs in a generation
    quantile: float = Field(0.25, gt=0, le=0.5)  # the share that retires, and that has children
    factor: float = Field(1.25, gt=1)
    resample: float = Field(0.25, ge=0, le=1)  # the chance that a value is drawn anew
    mutate: list[str] | None = None


class Pbt(Scheduler):
    """The scheduler `pbt`, which replaces each generation's worst with children of its best."""

    keeps_population = True

    def __init__(self, state: State, mutable: frozenset[str] | None) -> None:
        super().__init__(state, mutable)
        spec = self.spec
        options = parse_options(Options, (spec.scheduler or {})["pbt"], _KEY)
        if spec.trials_each > 1:
            key, noun = ("folds", "fold") if spec.folds else ("repeats", "seed")
            raise InputError(
                f"pbt copies one trial's weights into another, so {noun}s cannot be averaged. "
                f"Remove {key}, and run one study for each {noun}.",
                (key,),
            )
        if spec.configurations < 2:
            raise InputError("pbt needs a population. Set `trials` to 2 or more.", ("scheduler",))
        self._budget = spec.epochs or 1
        self._interval = options.interval or max(self._budget // 10, 2)
        if options.interval and options.interval >= self._budget:
            message = f"a generation must end before the last epoch, {self._budget}. Lower it."
            raise InputError(message, (*_KEY, "interval"))
        self._quantile = options.quantile
        names = mutable_names(spec.space, mutable, options.mutate)
        self._mutator = Mutator(spec.space, names, options.factor, options.resample)

    def until(self, trial: TrialState) -> int:
        epoch = max(trial.epoch, trial.parent_epoch)
        # Its generation has no children yet, so the kill came just before it paused.
        if (
            trial.status == "interrupted"
            and epoch % self._interval == 0
            and all(other.parent_epoch < epoch for other in self.state.trials)
        ):
            return epoch
        return min((epoch // self._interval + 1) * self._interval, self._budget)

    def on_trial_report(self, trial: TrialState) -> bool:
        self.tell_once(
            "Warning: the trainer saved no checkpoint, so pbt has nothing to copy and every trial "
            "trains unchanged to the end. Save one at each report."
        )
        return True

    def decide(self, drained: bool) -> list[Decision]:
        """Any first part of the decisions leaves a state that a later call can finish from."""
        if not drained:
            return []
        alive = list(filter(self._holds_a_place, self.state.trials))
        paused = [trial for trial in alive if trial.status == "paused"]
        epoch = min((trial.epoch for trial in paused), default=0)
        generation = [trial for trial in paused if trial.epoch == epoch]
        vacancies = max(self.spec.configurations - len(alive), 0)
        retired, children = (
            self._exploit(generation, vacancies) if epoch < self._budget else ([], [])
        )
        resumed = [Resume(trial) for trial in generation if trial not in retired]
        return [*map(Retire, retired), *children, *resumed]

    def _holds_a_place(self, trial: TrialState) -> bool:
        """The place of one that diverged, failed or cannot go on to a longer budget is vacant."""
        has_finished = trial.status == "complete" and (trial.early or trial.epoch >= self._budget)
        return trial.current and (has_finished or trial.status == "paused")

    def _exploit(
        self, generation: list[TrialState], vacancies: int
    ) -> tuple[list[TrialState], list[Spawn]]:
        scored = [trial for trial in generation if self._latest(trial) > UNSCORED]
        ranked = sorted(scored, key=self._latest, reverse=True)
        quota = max(int((len(ranked) + vacancies) * self._quantile), 1)
        parents = [trial for trial in ranked[:quota] if trial.saved == trial.epoch]
        if not parents:
            return [], []
        beaten = [t for t in reversed(ranked) if self._latest(t) < self._latest(parents[-1])]
        rng = random.Random(f"{self.spec.seed} {parents[0].epoch} {len(self.state.trials)}")
        children: list[Spawn] = []
        for index in range(vacancies + min(max(quota - vacancies, 0), len(beaten))):
            if child := self._child(parents[index % len(parents)], children, rng):
                children.append(child)
        return beaten[: max(len(children) - vacancies, 0)], children

    def _child(self, parent: TrialState, born: list[Spawn], rng: random.Random) -> Spawn | None:
        """None if every mutation would only repeat the parent or a sibling."""
        configuration = parent.configuration or {}
        taken = [configuration, *(child.params for child in born if child.parent is parent)]
        taken += [
            trial.params
            for trial in self.state.trials
            if (trial.parent, trial.parent_epoch) == (parent.number, parent.saved)
        ]
        tries = (self._mutator.mutate(configuration, rng) for _ in range(_TRIES))
        return next((Spawn(parent, params) for params in tries if params not in taken), None)

    def _latest(self, trial: TrialState) -> Standing:
        """The trial's standing now, since a child inherits the latest weights and not the best."""
        return self.spec.standing(metrics_at(self.spec, trial, trial.epoch, latest=True))

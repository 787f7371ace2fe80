"""What a scheduler may decide. This base class, which never steps in, is the default.

A scheduler keeps nothing that it cannot work out again from the state, so a kill costs it nothing.
"""

from typing import NamedTuple

from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State, TrialState


class Resume(NamedTuple):
    """A scheduler's decision that a paused trial trains on."""

    trial: TrialState


class Retire(NamedTuple):
    """Ends a paused trial for good."""

    trial: TrialState


class Spawn(NamedTuple):
    """A child that starts from its parent's latest checkpoint."""

    parent: TrialState
    params: Params


Decision = Resume | Retire | Spawn


class Scheduler:
    """Decides how long each trial trains. Other code reads these properties, never its name."""

    decides_every_epoch = False  # whether `on_trial_report` is asked about each epoch
    shortens_trials = False  # whether most trials stop well short of the budget
    # Whether all trials start together, and the weak give way to children of the strong.
    keeps_population = False

    def __init__(self, state: State, mutable: frozenset[str] | None) -> None:
        """Makes the scheduler of the study in `state`.

        `mutable` names the parameters that may change under a checkpoint. None allows any.
        """
        self.state, self.spec = state, state.spec
        self.notices: list[str] = []
        self._told: set[str] = set()
        self._left_paused = [t for t in state.trials if t.status == "paused" and t.current]

    def check(self) -> None:
        """Raises InputError for options that cannot work, where that is costly to find out."""

    def until(self, trial: TrialState) -> int | None:
        """The epoch at which the trial's next assignment ends."""
        return self.spec.epochs

    def on_trial_report(self, trial: TrialState) -> bool:
        """Whether a trial that waits after its latest report may go on."""
        return True

    def on_trial_end(self, trial: TrialState) -> None:
        """Called when a trial has paused or ended."""

    def decide(self, drained: bool) -> list[Decision]:
        """More work. `drained` means that nothing else is running, waiting or left to propose."""
        # An earlier scheduler paused these, and this one would never come back to them.
        paused, self._left_paused = self._left_paused, []
        return [Resume(trial) for trial in paused]

    def repeats_of(self, trial: TrialState) -> list[TrialState]:
        """The trial and its repeats."""
        return [trial] if self.spec.trials_each == 1 else self.state.repeats_of(trial)

    def verdict_of_repeats(self, trial: TrialState) -> bool | None:
        """Repeats share the fate of the first to get this far, so that their mean is fair.

        Folds differ in difficulty, so there the last to get this far decides, by the mean of all.
        """
        others = [other for other in self.repeats_of(trial) if other is not trial]
        if any(other.status == "pruned" and other.epoch <= trial.epoch for other in others):
            return False
        if self.spec.folds:
            is_awaited = any(t.status in UNFINISHED and t.epoch < trial.epoch for t in others)
            return True if is_awaited else None
        return True if any(other.epoch > trial.epoch for other in others) else None

    def tell_once(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            self.notices.append(notice)

"""What a scheduler may decide. This base class, which never steps in, is the default."""

from typing import NamedTuple

from sweep.errors import InputError
from sweep.spec.space import Params
from sweep.store.state import State, TrialState


class Resume(NamedTuple):
    trial: TrialState


class Spawn(NamedTuple):
    """A child that starts from its parent's latest checkpoint."""

    parent: TrialState
    params: Params


class Scheduler:
    judges_every_epoch = False

    def __init__(self, state: State, mutable: frozenset[str] | None) -> None:
        self.state = state

    def until(self, trial: TrialState) -> int | None:
        """The epoch at which the trial's next stretch of training ends."""
        return self.state.spec.epochs

    def judge(self, trial: TrialState) -> bool:
        """Whether a trial that waits after its latest report may go on."""
        return True

    def observe(self, trial: TrialState) -> None:
        """Called when a trial's attempt has ended."""

    def decide(self, drained: bool) -> list[Resume | Spawn]:
        """More work. `drained` means that nothing else is running, waiting or left to propose."""
        paused = (t for t in self.state.trials if t.status == "paused" and t.current)
        return [Resume(trial) for trial in paused] if drained else []


def create_scheduler(state: State, mutable: frozenset[str] | None) -> Scheduler:
    if state.spec.scheduler is not None:
        raise InputError("unknown scheduler.", ("scheduler",))
    return Scheduler(state, mutable)

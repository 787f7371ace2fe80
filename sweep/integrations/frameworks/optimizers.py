"""Making a PyTorch optimizer follow new settings, which loading its checkpoint would undo.

`pbt` changes a trial's parameters, and more `epochs` change a schedule that depends on the budget.
"""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweep.worker.trial import Trial


@dataclass(frozen=True)
class Settings:
    """What a trial's optimizers were built from, and the rates that they began with."""

    params: dict[str, Any]
    budget: int | None
    rates: list[float]

    def hold_for(self, trial: Trial) -> bool:
        """Whether `trial` builds its optimizers in the same way."""
        return (self.params, self.budget) == (trial.given, trial.budget)


class AsBuilt:
    """A record of optimizers and schedulers, taken before a checkpoint is loaded into them."""

    def __init__(self, trial: Trial, optimizers: Sequence[Any], schedulers: Sequence[Any]) -> None:
        self._optimizers, self._schedulers = optimizers, schedulers
        self._groups = [
            copy.deepcopy({key: value for key, value in group.items() if key != "params"})
            for group in self._present_groups()
        ]
        self._schedules = [copy.deepcopy(scheduler.state_dict()) for scheduler in schedulers]
        rates = [float(group.get("lr") or 0) for group in self._groups]
        self.settings = Settings(copy.deepcopy(trial.given), trial.budget, rates)

    def reapply(self, earlier: Settings) -> None:
        """Puts these settings in the place of the loaded ones, which were `earlier`.

        A schedule goes to where it would be had it run so from the start. A rate that follows the
        metrics, or no schedule, changes in proportion.
        """
        from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

        timed = [
            (scheduler, state)
            for scheduler, state in zip(self._schedulers, self._schedules, strict=True)
            if isinstance(scheduler, LRScheduler)
            and not isinstance(scheduler, ReduceLROnPlateau)
            and "last_epoch" in state
        ]
        scheduled = {id(group) for each, _ in timed for group in each.optimizer.param_groups}
        groups = zip(self._present_groups(), self._groups, earlier.rates, strict=False)
        for group, built, first_rate in groups:
            rate = group.get("lr")
            group.update(built)
            if first_rate and id(group) not in scheduled:
                group["lr"] = rate * (built["lr"] / first_rate)
        for scheduler, state in timed:
            steps = scheduler.last_epoch - state["last_epoch"]
            scheduler.load_state_dict(state)
            with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
                for _ in range(steps):
                    scheduler.step()

    def _present_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

"""Which of a trial's checkpoints may go."""

from dataclasses import dataclass

from sweep.spec.schema import Checkpoints
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import StudyPaths, TrialPaths
from sweep.store.state import TrialState


@dataclass(frozen=True)
class Retention:
    """A snapshot of one trial's needs, safe to act on while the trial goes on training."""

    paths: TrialPaths
    horizon: int  # the journal's last epoch; newer checkpoints are not ours to judge
    attempt: int
    keep: int
    pinned: frozenset[int]
    periods: dict[int, int]  # for `keep_every`: the period of training time that each epoch is in

    @classmethod
    def of(
        cls, trial: TrialState, study: StudyPaths, policy: Checkpoints, pinned: set[int]
    ) -> "Retention":
        paths = study.trial(trial.name)
        if trial.dropped:
            return cls(paths, trial.epoch, trial.attempt, 0, frozenset(pinned), {})
        periods, elapsed = {}, 0.0
        if policy.keep_every:
            for epoch, seconds in zip(trial.history.epochs, trial.history.seconds, strict=True):
                elapsed += seconds
                periods[epoch] = int(elapsed / policy.keep_every)
        pins = frozenset({*pinned, trial.best_epoch or 0})
        return cls(paths, trial.epoch, trial.attempt, policy.keep, pins, periods)

    def surplus(self) -> list[Checkpoint]:
        """The latest `keep`, the pinned ones and the first of each period are not surplus."""
        known = [
            checkpoint
            for checkpoint in list_checkpoints(self.paths)
            if checkpoint.epoch <= self.horizon and checkpoint.attempt <= self.attempt
        ]
        kept = set(known[-self.keep :] if self.keep else [])
        period = 0
        for checkpoint in known:
            if checkpoint.step:
                continue
            if checkpoint.epoch in self.pinned or self.periods.get(checkpoint.epoch, 0) > period:
                kept.add(checkpoint)
                period = self.periods.get(checkpoint.epoch, 0)
        return [checkpoint for checkpoint in known if checkpoint not in kept]

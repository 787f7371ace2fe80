"""Which of a trial's checkpoints may go.

The coordinator removes them once the disk is synced. A worker that saves several a second removes
most of its own sooner, with a `Thinner`. A power cut must still find one that was synced, so the
worker spares one each second, and the coordinator keeps the latest of those.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from sweep.spec.schema import Checkpoints, Spec
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.history import History
from sweep.store.paths import StudyPaths, TrialPaths
from sweep.store.trial_state import TrialState

_YOUNG_SECONDS = 1.0  # a worker removes no checkpoint older than this
_BATCH = 3  # how many it lets gather, since it must first hear that the journal has them


@dataclass(frozen=True)
class Retention:
    """A snapshot of one trial's needs, safe to act on while the trial goes on training."""

    paths: TrialPaths
    horizon: int  # the journal's last epoch; newer checkpoints are left alone
    attempt: int
    void: int
    keep: int
    pinned: frozenset[tuple[int, int]]  # epochs, each with the latest attempt that may have it
    periods: dict[int, int]  # for `keep_every`: the period of training time that each epoch is in
    settled: int | None = None  # while it trains, the last epoch that its worker leaves alone

    @classmethod
    def of(
        cls, trial: TrialState, study: StudyPaths, spec: Spec, inherited: set[int]
    ) -> "Retention":
        """The needs of `trial` now. Its children still need the epochs `inherited`."""
        latest, paths, policy = trial.latest, study.trial(trial.name), spec.checkpoints
        pinned = trial.protected | {(epoch, trial.attempt) for epoch in inherited}
        if trial.dropped_attempt == trial.attempt:
            return cls(paths, latest.epoch, trial.attempt, trial.attempt, 0, pinned, {})
        results = (latest, trial.shown, *(e for e in trial.earlier if e.status == "complete"))
        pinned |= {(result.best_epoch or 0, result.attempt) for result in results}
        pinned |= {(result.saved, result.attempt) for result in results if result.returned}
        history = latest.history
        # A better epoch since the last save may have no checkpoint yet, and a kill would undo it.
        if (latest.best_epoch or 0) > latest.saved:
            records = history.records(spec)
            pinned |= {(max(e for e, _ in records if e <= latest.saved), trial.attempt)}
        periods, elapsed = {}, 0.0
        for epoch, seconds in (
            zip(history.epochs, history.seconds, strict=True) if policy.keep_every else ()
        ):
            elapsed += seconds
            periods[epoch] = int(elapsed / (policy.keep_every or 1))
        settled = _settled_epoch(history) if latest.status == "running" else None
        position = (latest.epoch, trial.attempt, latest.void)
        return cls(paths, *position, policy.keep, pinned, periods, settled)

    def surplus(self) -> list[Checkpoint]:
        """All but the latest `keep`, the pinned ones and the first of each period."""
        known = [
            checkpoint
            for checkpoint in list_checkpoints(self.paths)
            if checkpoint.attempt <= self.attempt
            and (checkpoint.epoch <= self.horizon or checkpoint.attempt <= self.void)
        ]
        own = [checkpoint for checkpoint in known if checkpoint.attempt > self.void]
        kept = set(own[-self.keep :])
        if self.settled is not None:
            kept.update([each for each in own if each.epoch <= self.settled][-1:] or own[:1])
        whole = [checkpoint for checkpoint in known if not checkpoint.step]
        for epoch, attempt in self.pinned:
            kept.update([c for c in whole if c.epoch == epoch and c.attempt <= attempt][-1:])
        period = 0
        for checkpoint in whole:
            if checkpoint.attempt > self.void and self.periods.get(checkpoint.epoch, 0) > period:
                kept.add(checkpoint)
                period = self.periods[checkpoint.epoch]
        return [checkpoint for checkpoint in known if checkpoint not in kept]


class Thinner:
    """Picks, from the checkpoints that one attempt saves, those that its worker may remove."""

    def __init__(self, policy: Checkpoints) -> None:
        self._keep, self._gap = policy.keep, min(_YOUNG_SECONDS, policy.keep_every or 1)
        self._recent: list[tuple[float, Path]] = []  # that are not spared, each with its time
        self._best: Path | None = None
        self._spared_at = time.monotonic()

    def note(self, checkpoint: Path, is_best: bool) -> list[Path]:
        """Takes a new checkpoint, and gives those to remove once the journal has its report."""
        now = time.monotonic()
        self._best = checkpoint if is_best else self._best
        self._recent = [entry for entry in self._recent if now - entry[0] < _YOUNG_SECONDS]
        if now - self._spared_at >= self._gap:
            self._spared_at = now
        else:
            self._recent.append((now, checkpoint))
        surplus = [entry for entry in self._recent[: -self._keep] if entry[1] != self._best]
        if len(surplus) < _BATCH:
            return []
        self._recent = [entry for entry in self._recent if entry not in surplus]
        return [path for _, path in surplus]


def _settled_epoch(history: History) -> int:
    """The last epoch after which more time has passed than a worker's reach."""
    since = 0.0
    for epoch, seconds in zip(reversed(history.epochs), reversed(history.seconds), strict=True):
        if since > _YOUNG_SECONDS:
            return epoch
        since += seconds
    return 0

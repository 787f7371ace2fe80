"""One line of a trial's training: its epochs, how they ended, and which of them gives the score."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field, replace

from sweep.protocol import Status
from sweep.spec.schema import Spec
from sweep.store.history import History, has_diverged

UNFINISHED = ("pending", "running", "interrupted")


def budget_of(spec: Spec) -> float:
    """The epochs that the sweep file offers each trial, which may be without limit."""
    return spec.epochs or math.inf


@dataclass(slots=True)
class Training:
    """How a trial stands, or once stood. A copy is a result that later training leaves alone."""

    budget: float  # the epochs that it was last offered
    status: Status = "pending"
    history: History = field(default_factory=History)
    epoch: int = 0  # its last. A copy's history may have grown since
    scored: int | None = None  # the row of history that gives the score
    spent: int | None = 0  # the budget that it used up; None if it ended by itself
    attempt: int = 0
    void: int = 0  # it started again, so checkpoints up to this attempt are not its own
    saved: int = 0  # the epoch of its latest checkpoint
    error: str | None = None
    unscored: bool = False  # it failed only for never reporting the objective
    stalled: bool = False  # it was given more epochs, and trained none
    returned: dict[str, float] | None = None  # by its function, after its last epoch
    may_lack_return: bool = False  # it counts as complete, but no `return` could be recorded
    has_failed_extension: bool = False  # it stands in for a longer training, which `error` ended

    @property
    def best_epoch(self) -> int | None:
        return None if self.scored is None else self.history.epochs[self.scored]

    def value(self, metric: str) -> float | None:
        """The value of `metric` at the scored epoch. A training that failed has none."""
        if self.scored is None or self.status in ("failed", "diverged"):
            return None
        return self.scored_value(metric)

    def scored_value(self, metric: str) -> float | None:
        """The value of `metric` that goes with the score, whatever has happened since."""
        if self.returned and metric in self.returned:
            return self.returned[metric]
        column = self.history.metrics.get(metric)
        return column[self.scored] if column and self.scored is not None else None

    def discard_after(self, epoch: int, spec: Spec) -> None:
        """Forgets the reports after `epoch`, which are about to be trained again."""
        if self.epoch > epoch:
            self.history, self.returned = self.history.until(epoch), None
            self._end_at(epoch, spec)

    def cut_to_budget(self, spec: Spec) -> "Training | None":
        """What this would have been under the smaller budget of `spec`, if it got that far."""
        budget = budget_of(spec)
        is_sound = self.status != "diverged" or self.epoch > budget
        reached = max(self.epoch, (self.spent or 0) if self.status == "complete" else 0)
        if not (self.budget > budget and reached >= budget and is_sound) or self.unscored:
            return None
        cut = replace(self, budget=budget, status="complete", spent=spec.epochs, error=None)
        cut.stalled = False
        if self.status != "complete" or self.epoch > budget:
            cut.returned, cut.may_lack_return = None, True
        cut._end_at(int(budget), spec)
        return cut

    def score_again(self, spec: Spec) -> None:
        """Finds the scored epoch from all of the history."""
        self.scored, rows = None, bisect_right(self.history.epochs, self.epoch)
        if self.returned and spec.objective.metric in self.returned:
            self.scored = rows - 1
            return
        for row in range(rows):
            self.consider(row, self.history.row(row), spec)

    def consider(self, row: int, metrics: dict[str, float], spec: Spec) -> None:
        """Makes `row`, which has these `metrics`, the scored one if it deserves to be."""
        objective = spec.objective
        if objective.metric not in metrics:
            return
        if spec.score == "best" and self.scored is not None and spec.require:
            if spec.standing(metrics) <= spec.standing(self.history.row(self.scored)):
                return
        elif spec.score == "best" and self.scored is not None:  # the same, found more quickly
            best = self.history.metrics[objective.metric][self.scored]
            if objective.merit(metrics[objective.metric]) <= objective.merit(best):
                return
        if not has_diverged(metrics, spec.objective_names):
            self.scored = row

    def _end_at(self, epoch: int, spec: Spec) -> None:
        rows = bisect_right(self.history.epochs, epoch)
        self.epoch = self.history.epochs[rows - 1] if rows else 0
        self.score_again(spec)

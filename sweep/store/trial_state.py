"""One trial as the journal knows it: all that it has trained, and what counts of that today.

Events change a trial's `latest` training. Results, rankings and schedulers read the one that is
`shown`, which `settle` chooses for today's budget. They are the same until `epochs` is edited.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from sweep.protocol import Status
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.spec.suggested import StoredDomain
from sweep.store.history import History
from sweep.store.training import UNFINISHED, Training, budget_of


@dataclass(slots=True, eq=False)
class TrialState:
    """A trial's identity, its trainings and the facts about its attempts."""

    number: int
    name: str  # of its folder
    params: Params
    seed: int
    latest: Training
    defaults: Params = field(default_factory=dict)  # as they were when it was created
    fold: int | None = None
    folds: int | None = None  # how many there were when it was created
    parent: int | None = None
    parent_epoch: int = 0  # the epoch of the parent's checkpoint that it starts from
    notes: dict[str, Any] = field(default_factory=dict)  # what its sampler must remember
    configuration: Params | None = None  # its place in today's space; None if it does not count
    status: Status = "pending"
    shown: Training = field(init=False)
    earlier: tuple[Training, ...] = ()  # how it stood each time that it was given more to train
    protected: frozenset[tuple[int, int]] = frozenset()  # the (epoch, attempt) of finished models
    has_won: bool = False  # it was the best when a run ended
    dropped_attempt: int = 0  # the checkpoints up to this attempt are gone
    is_deleted: bool = False  # because someone deleted its folder
    run: int = 0  # the index in `State.runs` of the run that last started it
    crashes: int = 0
    needs_room: bool = False  # it has run out of memory
    seconds: float = 0.0  # over all attempts
    seconds_excused: float = 0.0  # of those, what `timeout` does not count
    finished_at: float | None = None  # seconds since 1970
    masked_log: str | None = None  # the end of its log when it failed, less the credentials
    draw: int | None = None  # these two are as in `TrialEvent`
    places: dict[str, float] | None = None
    # The names in `params` that its function asked for, each with the domain that it gave.
    suggested: dict[str, StoredDomain] = field(default_factory=dict)
    user_attrs: dict[str, Any] | None = None
    first_name: str = field(init=False)  # of its folder, before any renaming
    source: str | None = None  # set for an imported trial, which is never `current`
    request: str | None = None  # these three are as in `TrialEvent`
    asked: Params | None = None
    confirms: int | None = None  # set for a rerun, which is never `current` either
    is_stopped: bool = False  # by `sweep stop`

    def __post_init__(self) -> None:
        self.shown, self.first_name = self.latest, self.name

    @property
    def history(self) -> History:
        return self.shown.history

    @property
    def whole_history(self) -> History:
        """Its `history`, followed by any later epochs that do not count today."""
        latest, shown = self.latest, self.shown
        return (
            latest.history
            if latest.void == shown.void and latest.epoch > shown.epoch
            else shown.history
        )

    @property
    def epoch(self) -> int:
        """The last epoch that counts."""
        return self.shown.epoch

    @property
    def scored(self) -> int | None:
        """The row of `history` that gives the score."""
        return self.shown.scored

    @property
    def best_epoch(self) -> int | None:
        return self.shown.best_epoch

    @property
    def early(self) -> bool:
        """Whether it ended by itself, short of its budget."""
        return self.shown.spent is None

    @property
    def attempt(self) -> int:
        return self.latest.attempt

    @property
    def saved(self) -> int:
        """The epoch of the checkpoint that it would go on from."""
        return self.latest.saved

    @property
    def dropped(self) -> bool:
        """Whether the checkpoints of the training that is shown are gone."""
        return 0 < self.shown.attempt <= self.dropped_attempt

    @property
    def current(self) -> bool:
        """Whether today's sweep file counts it."""
        return self.configuration is not None

    @property
    def is_left_out(self) -> bool:
        """Whether the search made it, and an edit has since left it out."""
        return not (self.current or self.source) and self.confirms is None

    @property
    def has_ended(self) -> bool:
        """Whether it neither waits, trains nor is paused. Until then, it may be stopped."""
        return self.latest.status not in (*UNFINISHED, "paused")

    @property
    def error(self) -> str | None:
        return self.shown.error

    @property
    def has_failed_extension(self) -> bool:
        """Whether it failed when it was given more epochs, so that its earlier result stands."""
        return self.shown.has_failed_extension

    @property
    def has_result(self) -> bool:
        """Whether it is complete, or was until it was given more to train."""
        if self.status in UNFINISHED:
            return any(training.status == "complete" for training in self.earlier)
        return self.status == "complete"

    @property
    def revision(self) -> int:
        """The revision of the user's code that trained the scored epoch, or else the last."""
        return self.history.revision_of(self.best_epoch or self.epoch or self.parent_epoch + 1)

    def value(self, metric: str) -> float | None:
        """The value of `metric` at the scored epoch. A failed or diverged trial has none."""
        return self.shown.value(metric)

    def ranked_values(self, spec: Spec) -> dict[str, float | None]:
        """The `value` of each metric that ranking needs."""
        return {name: self.shown.value(name) for name in spec.ranked_names}

    def is_short_of(self, spec: Spec) -> bool:
        """Whether it used up a smaller budget than that of `spec`, and was never offered this."""
        spent = self.shown.spent if self.status == "complete" else None
        return bool(spent and spent < (spec.epochs or 0) != self.latest.budget)

    @property
    def lacks_score(self) -> bool:
        """Whether it has used today's budget, and must train again to have a score for that."""
        return self.status == "complete" and self.scored is None

    def protect_model(self) -> None:
        """Keeps the checkpoint of today's scored epoch, whatever is trained or edited later."""
        if self.best_epoch:
            self.protected |= {(self.best_epoch, self.shown.attempt)}

    def show(self, training: Training) -> None:
        """Makes `training` the one that counts."""
        if training is not self.latest and training.history.epochs[-1:] > [training.epoch]:
            training.history = training.history.until(training.epoch)
        self.shown, self.status = training, training.status

    def settle(self, spec: Spec) -> None:
        """Chooses the training that counts under the budget of `spec`."""
        latest, budget = self.latest, budget_of(spec)
        self.show(latest)
        if latest.budget != budget and (finished := self._finished_under(spec)):
            self.show(finished)
            return
        before = [training for training in self.earlier if training.epoch <= budget]
        standing = max(reversed(before), key=lambda training: training.epoch, default=None)
        if standing is None:
            return
        # A result stands until a longer run has really replaced it.
        if latest.status == "failed":
            if standing.status == "complete":
                error = f"could not go on to epoch {latest.budget:g}: {latest.error}"
                self.show(replace(standing, error=error, has_failed_extension=True))
        elif latest.status in (*UNFINISHED, "pruned") and (
            latest.epoch < standing.epoch or standing.returned
        ):
            self.show(standing)
            self.status = standing.status if latest.status == "pruned" else latest.status

    def _finished_under(self, spec: Spec) -> Training | None:
        """A result for exactly this budget: one that was offered it, or else a longer one, cut."""
        for training in reversed(self.earlier):
            if training.status == "complete" and training.budget == budget_of(spec):
                return replace(training)
        cuts = (training.cut_to_budget(spec) for training in (self.latest, *self.earlier[::-1]))
        return next(filter(None, cuts), None)

"""What `sweep confirm` has asked for, and the trials that it has trained again with new seeds."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from sweep.store.trial_state import TrialState


@dataclass(frozen=True)
class Confirmation:
    """One use of `sweep confirm`. A configuration goes by the number of its first trial."""

    leaders: list[int]  # best first, as the search had them
    baseline: int | None
    seeds: list[int]
    terms: Hashable  # `Run.terms` at the time
    scores: list[float | None]  # each trial's at the time, by its number

    @property
    def contenders(self) -> list[int]:
        """The leaders, and then the baseline if it is not one of them."""
        is_extra = self.baseline is not None and self.baseline not in self.leaders
        return [*self.leaders, *[self.baseline or 0] * is_extra]

    def has_seen(self, trial: TrialState, score: float | None) -> bool:
        """Whether the trial already had this score when the contenders were chosen."""
        return trial.number < len(self.scores) and self.scores[trial.number] == score


@dataclass
class Confirmations:
    """Every confirmation, oldest first. Those on the same terms share their reruns."""

    asked: list[Confirmation] = field(default_factory=list)
    retried: set[int] = field(default_factory=set)  # the numbers of trials that had failed
    _reruns: dict[tuple[Hashable, int | None, int], list[TrialState]] = field(default_factory=dict)

    def note_rerun(self, trial: TrialState, terms: Hashable) -> None:
        """Takes in a new trial that `confirms` a configuration."""
        self._reruns.setdefault((terms, trial.confirms, trial.seed), []).append(trial)

    def is_decided(self, rerun: TrialState) -> bool:
        """Whether a rerun has ended. One failure may be the machine's, so it takes a second."""
        if rerun.status == "failed":
            return rerun.number in self.retried
        return rerun.has_ended

    def reruns(self, confirmation: Confirmation, contender: int) -> list[TrialState]:
        """The contender's trials so far, one for each of the new seeds and each fold."""
        keys = ((confirmation.terms, contender, seed) for seed in confirmation.seeds)
        return [trial for key in keys for trial in self._reruns.get(key, ())]

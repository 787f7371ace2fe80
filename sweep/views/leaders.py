"""The ranking as views show it: sets of parameters, each with the figures of its repeats."""

from dataclasses import dataclass
from statistics import stdev

from sweep.search.ranking import best_member, mean_value, pareto_front, rank
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import State, TrialState


@dataclass(frozen=True)
class Leader:
    """A scored set of parameters."""

    members: list[TrialState]
    state: State

    @property
    def spec(self) -> Spec:
        return self.state.spec

    @property
    def trial(self) -> TrialState:
        return best_member(self.state, self.members)

    @property
    def params(self) -> Params:
        return self.members[0].point or {}

    @property
    def score(self) -> float:
        return self.mean(self.spec.objective.metric) or 0.0

    @property
    def scores(self) -> list[float]:
        return [score for score in map(self.state.score, self.members) if score is not None]

    @property
    def spread(self) -> float | None:
        return stdev(scores) if len(scores := self.scores) > 1 else None

    def mean(self, metric: str) -> float | None:
        return mean_value(self.members, metric)


def ranked_leaders(state: State, count: int | None = None) -> list[Leader]:
    """The best `count`, or all, best first."""
    return [Leader(members, state) for members in rank(state, count or len(state.trials))]


def front(state: State) -> list[Leader]:
    """The Pareto front, if there are several objectives."""
    if len(state.spec.objectives) == 1:
        return []
    return [Leader(members, state) for members in pareto_front(state)]

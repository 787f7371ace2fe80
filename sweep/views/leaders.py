"""The ranking as views show it: configurations, each with the figures of its repeats."""

from dataclasses import dataclass

from sweep.search.ranking import best_repeat, deviation, mean_value, pareto_front, rank, values_of
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import State, TrialState


@dataclass(frozen=True)
class Leader:
    """A configuration that has a score."""

    repeats: list[TrialState]
    state: State

    @property
    def spec(self) -> Spec:
        return self.state.spec

    @property
    def trial(self) -> TrialState:
        return best_repeat(self.state, self.repeats)

    @property
    def params(self) -> Params:
        return self.repeats[0].configuration or {}

    @property
    def score(self) -> float:
        return self.mean(self.spec.objective.metric) or 0.0

    @property
    def scores(self) -> list[float]:
        return values_of(self.repeats, self.spec.objective.metric)

    @property
    def spread(self) -> float | None:
        return deviation(self.repeats, self.spec.objective.metric)

    def mean(self, metric: str) -> float | None:
        return mean_value(self.repeats, metric)


def ranked_leaders(state: State, count: int | None = None) -> list[Leader]:
    """The best `count`, or all, best first."""
    return [Leader(repeats, state) for repeats in rank(state, count or len(state.trials))]


def front(state: State) -> list[Leader]:
    """The Pareto front, if there are several objectives."""
    if len(state.spec.objectives) == 1:
        return []
    return [Leader(repeats, state) for repeats in pareto_front(state)]

"""The ranking as people are shown it: configurations, each with the figures of its repeats."""

from dataclasses import dataclass

from sweep.search.contenders import confirmed
from sweep.search.means import deviation, is_feasible, mean_value, values_of
from sweep.search.ranking import best_repeat, pareto_front, rank
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import State, TrialState


@dataclass(frozen=True)
class Leader:
    """A configuration that has a score. `repeats` are its trials, one for each seed and fold."""

    repeats: list[TrialState]
    state: State

    @property
    def spec(self) -> Spec:
        """The study's sweep file, as its latest run read it."""
        return self.state.spec

    @property
    def trial(self) -> TrialState:
        """The repeat that stands for this configuration: its best."""
        return best_repeat(self.state, self.repeats)

    @property
    def params(self) -> Params:
        """The configuration's value for each active parameter."""
        return self.state.trials[self.origin].configuration or {}

    @property
    def origin(self) -> int:
        """The number of the configuration's first trial in the search."""
        first = self.repeats[0]
        return first.number if first.confirms is None else first.confirms

    @property
    def score(self) -> float:
        """The mean of the repeats' scores."""
        return self.mean(self.spec.objective.metric) or 0.0

    @property
    def scores(self) -> list[float]:
        """The score of each repeat that has one."""
        return values_of(self.repeats, self.spec.objective.metric)

    @property
    def spread(self) -> float | None:
        """The standard deviation of the scores, if there are several."""
        return deviation(self.repeats, self.spec.objective.metric)

    @property
    def noun(self) -> str:
        """What to call each of the trials that a mean is taken over."""
        return "seed" if not self.spec.folds else "fold" if self.spec.repeats == 1 else "trial"

    @property
    def older_code(self) -> str | None:
        """A sentence for the user, if code that has since been changed earned this score."""
        latest = self.state.run.revision
        first = min(t.history.revision_of(t.history.epochs[0]) for t in self.repeats if t.history)
        if first == latest:
            return None
        how = "partly " if any(trial.revision == latest for trial in self.repeats) else ""
        return (
            f"Trial {self.trial.number} was {how}trained by older code or data: revision {first}, "
            f"where the latest is {latest}. Its score may not compare."
        )

    def mean(self, metric: str) -> float | None:
        """The mean of `metric` over the repeats, each at its scored epoch."""
        return mean_value(self.repeats, metric)


def ranked_leaders(state: State, count: int | None = None) -> list[Leader]:
    """The best `count` configurations, or all that have a score and meet `require`, best first."""
    return [Leader(repeats, state) for repeats in rank(state, count or len(state.trials))]


def pareto_leaders(state: State) -> list[Leader]:
    """The configurations on the Pareto front. With a single objective the list is empty."""
    front = pareto_front(state) if len(state.spec.objectives) > 1 else []
    return [Leader(repeats, state) for repeats in front]


def confirmed_means(state: State) -> dict[int, float | None]:
    """The mean score on new seeds of each configuration that has one, by its `Leader.origin`."""
    metric = state.spec.objective.metric
    return {each.number: mean_value(each.reruns, metric) for each in confirmed(state)}


def why_no_leader(state: State) -> str | None:
    """A sentence for the user, if trials have scores and none meets `require`."""
    spec = state.spec
    closest = rank(state, 1, with_infeasible=True) if spec.require else []
    if not closest or rank(state, 1):
        return None
    if is_feasible(spec, closest[0]):
        return "Each trial that met `require` broke it with the new seeds of `sweep confirm`."
    leader = Leader(closest[0], state)
    means = {name: leader.mean(name) for name in spec.required_names}
    is_mean = len(leader.repeats) > 1
    figures = [f"no {n}" if mean is None else f"{n} {mean:.5g}" for n, mean in means.items()]
    return (
        f"No trial meets `require`: {' and '.join(spec.require)}. The closest is trial "
        f"{leader.trial.number}, with {', '.join(figures)}{' on average' * is_mean}."
    )

"""What a confirmation shows: each contender's mean on new seeds, and whom the winner beats.

No figure here uses a score from the search, since those scores chose the contenders.
"""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import stdev

from sweep.search.contenders import Contender, confirmed
from sweep.search.means import average, is_feasible, mean_value
from sweep.spec.space import Params
from sweep.store.state import State

Interval = tuple[float, float]
_RISK = 0.05


@dataclass(frozen=True)
class Estimate:
    """One contender.

    Attributes:
        trial: The number of its first trial in the search.
        params: Its configuration.
        search_score: The score that the search gave it.
        scores: Its score with each new seed that gave one. Under `folds` that is their mean.
        mean, interval: The mean of those and its 95% interval. None if a seed diverged.
        problem: Why it cannot win, or None.
    """

    trial: int
    params: Params
    search_score: float | None
    scores: dict[int, float]
    mean: float | None
    interval: Interval | None
    problem: str | None


@dataclass(frozen=True)
class Comparison:
    """The winner against another contender, seed by seed.

    Attributes:
        trial: The other's number.
        lead, interval: By how much the winner is better on average, and the bounds of that.
        beaten: Whether those bounds leave no doubt that the winner is better.
    """

    trial: int
    lead: float | None
    interval: Interval | None
    beaten: bool


@dataclass(frozen=True)
class Findings:
    """The outcome of `sweep confirm`, as `study.confirmation` gives it.

    Attributes:
        ranking: An estimate for each contender, best first.
        held: Whether the search's best won here too.
        optimism: By how much the search's best score was better than that contender's mean.
        runner_up, baseline: The winner against each of those. None if there is no such other.
        baseline_trial: The number of the first trial of `start_with`, or None.
    """

    ranking: list[Estimate]
    held: bool
    optimism: float | None
    runner_up: Comparison | None
    baseline: Comparison | None
    baseline_trial: int | None


def findings_of(state: State) -> Findings | None:
    """The findings of the confirmation that decides today's best, if there is one."""
    if not (contenders := confirmed(state)):
        return None
    asked, sign = contenders[0].confirmation, state.spec.objective.sign
    winner, *others = ranking = [_estimate(state, each) for each in contenders]
    favourite = next(each for each in ranking if each.trial == asked.leaders[0])
    optimism = None
    if favourite.search_score is not None and favourite.mean is not None:
        optimism = sign * (favourite.search_score - favourite.mean)
    against = compare_all(ranking, sign)
    return Findings(
        ranking,
        winner is favourite and not winner.problem,
        optimism,
        against[others[0].trial] if others else None,
        None if asked.baseline is None else against.get(asked.baseline),
        asked.baseline,
    )


def compare_all(ranking: list[Estimate], sign: int) -> dict[int, Comparison]:
    """The winner against each of the others, by their trials. `sign` is 1 if larger is better."""
    winner, *others = ranking
    # Whichever was luckiest would be the winner, so they share the risk of a false claim.
    risk = _RISK / max(len(others), 2)
    return {other.trial: _compare(winner, other, sign, risk) for other in others}


def _compare(winner: Estimate, other: Estimate, sign: int, risk: float) -> Comparison:
    """A paired t test, which holds whether or not a seed's luck is the same for both."""
    shared = [seed for seed in winner.scores if seed in other.scores]
    leads = [sign * (winner.scores[seed] - other.scores[seed]) for seed in shared]
    bounds = interval_of(leads, risk)
    lead = average(leads) if leads else None
    return Comparison(other.trial, lead, bounds, bounds is not None and bounds[0] > 0)


def interval_of(values: Collection[float], risk: float = _RISK / 2) -> Interval | None:
    """Student's interval for the mean of `values`. Each end is wrong with the chance `risk`."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    mean, error = average(list(values)), stdev(values) / len(values) ** 0.5
    margin = float(stdtrit(len(values) - 1, 1 - risk)) * error
    return mean - margin, mean + margin


def _estimate(state: State, contender: Contender) -> Estimate:
    metric, reruns = state.spec.objective.metric, contender.reruns
    means = {
        seed: mean_value([trial for trial in reruns if trial.seed == seed], metric)
        for seed in contender.confirmation.seeds
    }
    scores = {seed: mean for seed, mean in means.items() if mean is not None}
    mean, problem = mean_value(reruns, metric), None
    if lost := next((trial for trial in reruns if trial.status != "complete"), None):
        problem = f"trial {lost.number} {'was pruned' if lost.status == 'pruned' else lost.status}"
    elif not is_feasible(state.spec, reruns):
        problem = "it breaks `require`"
    return Estimate(
        contender.number,
        dict(contender.repeats[0].configuration or {}),
        mean_value(contender.repeats, metric),
        scores,
        mean,
        None if mean is None else interval_of(scores.values()),
        problem,
    )

"""The part of the space where trials mostly diverge."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sweep.spec.domains import Range, canonical
from sweep.spec.names import short
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Params
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.views.advice.base import Advice, parameter_line, rounded, written_bounds

_FEWEST_DIVERGED = 3
_MOSTLY = 2 / 3
_BY_CHANCE = 0.002


@dataclass(frozen=True)
class Region:
    """Some values of a parameter's `case`, with how many `trials` had them and `diverged`."""

    case: Parameter
    side: int  # 1 for `value` and above, -1 for it and below, 0 for that choice alone
    value: Any
    last_safe: Any  # the nearest value tried on the other side
    diverged: int
    trials: int

    @property
    def name(self) -> str:
        """The parameter's name."""
        return self.case.name

    def holds(self, value: Any) -> bool:
        """Whether this value of the parameter lies in the region."""
        if self.side:
            return bool(self.side * (value - self.value) >= 0)
        return canonical(value) == canonical(self.value)

    def advice(self, spec: Spec) -> Advice:
        """The advice to leave this region out of the space."""
        domain = self.case.domain
        if isinstance(domain, Range):
            bound = self._bound(domain)
            low, high = written_bounds(spec, self.case)
            values = [low, bound] if self.side > 0 else [bound, high]
        else:
            values = [value for value in domain.values() if not self.holds(value)]
        relation = {1: ">=", -1: "<=", 0: "="}[self.side]
        where = f"{self.case.label} {relation} {short(self.value)}"
        share = "All" if self.diverged == self.trials else f"{self.diverged:,} of the"
        return Advice(
            "divergence",
            f"{share} {self.trials:,} trials with {where} diverged.",
            "Leave that region out; the other trials still count:",
            parameter_line(spec, self.case, values),
        )

    def _bound(self, domain: Range) -> float:
        """The shortest number that keeps the safe trials in and the region out."""
        if domain.step is None:
            middle = (self.last_safe + self.value) / 2
            for digits in range(1, 17):
                bound = rounded(middle, digits)
                if self.side * (bound - self.last_safe) >= 0 and not self.holds(bound):
                    return bound
        return int(self.last_safe) if domain.integer else float(self.last_safe)


def find_divergence(state: State, best: Params) -> Region | None:
    """The region that explains the most divergence, unless chance explains it as well.

    The region never holds `best`, the best configuration.
    """
    ended = [t for t in state.trials if t.current and t.status not in (*UNFINISHED, "failed")]
    if sum(trial.status == "diverged" for trial in ended) < _FEWEST_DIVERGED:
        return None
    space, found = state.run.spec.space, []
    for case in (case for name in space.swept for case in space.parameters[name].cases):
        active = [trial for trial in ended if case.is_active(trial.configuration or {})]
        regions = list(_regions(case, active)) if case.swept else []
        if case.is_active(best):
            regions = [region for region in regions if not region.holds(best[case.name])]
        if regions and _is_beyond_chance(region := max(regions, key=_net_gain), active):
            found.append(region)
    return max(found, key=_net_gain, default=None)


def _regions(parameter: Parameter, trials: list[TrialState]) -> Iterator[Region]:
    name = parameter.name
    values = [(trial.configuration or {})[name] for trial in trials]
    keys = values if parameter.domain.is_numeric else list(map(repr, values))
    tried = Counter(keys)
    diverged = Counter(k for k, t in zip(keys, trials, strict=True) if t.status == "diverged")
    if not parameter.domain.is_numeric:
        for key, value in dict(zip(keys, values, strict=True)).items():
            if _is_mostly(diverged[key], tried[key]):
                yield Region(parameter, 0, value, None, diverged[key], tried[key])
        return
    for side in (1, -1):
        bad, count, most = 0, 0, diverged.total() / _MOSTLY
        for value, inner in pairwise(sorted(tried, reverse=side > 0)):
            bad, count = bad + diverged[value], count + tried[value]
            if count > most:
                break
            if diverged[value] and _is_mostly(bad, count):
                yield Region(parameter, side, value, inner, bad, count)


def _is_mostly(diverged: int, trials: int) -> bool:
    return diverged >= max(_FEWEST_DIVERGED, _MOSTLY * trials)


def _net_gain(region: Region) -> tuple[int, int]:
    """A region's diverged trials less its sound ones. Of equal regions, the smaller wins."""
    return 2 * region.diverged - region.trials, -region.trials


def _is_beyond_chance(region: Region, trials: list[TrialState]) -> bool:
    total, bad = len(trials), sum(trial.status == "diverged" for trial in trials)
    if bad == region.diverged:
        return region.trials < total
    # How likely this very count is if divergence has nothing to do with the parameter.
    ways = math.comb(bad, region.diverged) * math.comb(total - bad, region.trials - region.diverged)
    chance = ways / math.comb(total, region.trials)
    return region.diverged / region.trials > bad / total and chance < _BY_CHANCE

"""Uniform draws. Optuna's take ten times as long, and a random search would have to import it."""

import math
from collections.abc import Callable, Mapping
from random import Random
from typing import Any

from sweep.spec.domains import Choice, Domain
from sweep.spec.space import Parameter, Params, Space


def random_value(domain: Domain, rng: Random) -> Any:
    if isinstance(domain, Choice):
        # Sorted, so that the order in the file changes nothing.
        return domain.by_text[rng.choice(sorted(domain.by_text))]
    if domain.log:
        # Half a step more at each end gives the end values their full share.
        margin = (domain.step or 0) / 2
        low, high = math.log(domain.low - margin), math.log(domain.high + margin)
        return domain.nearest(math.exp(rng.uniform(low, high)))
    if domain.step:
        return domain.at(rng.randrange(int(domain.size)))
    return domain.nearest(rng.uniform(domain.low, domain.high))


def draw_point(
    space: Space, pinned: Mapping[str, Any], sample: Callable[[Parameter], Any]
) -> Params:
    """A point with the `pinned` values, which asks `sample` for the other swept ones."""

    def choose(parameter: Parameter) -> Any:
        if parameter.name in pinned:
            return pinned[parameter.name]
        return sample(parameter) if parameter.swept else next(parameter.domain.values())

    return space.point(choose)

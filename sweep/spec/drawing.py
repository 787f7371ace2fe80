"""Finding configurations that the constraints allow: anywhere, or near one that they forbid."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any

from sweep.spec.domains import Choice, Domain, Range
from sweep.spec.space import QUICK_TO_LIST, Parameter, Params, Space

MOST_DRAWS = 20_000  # in a row that are forbidden, before the search gives up
_NEARBY_DRAWS = 400
_NEAREST = 0.005  # the first of their distances, as a share of a range. The last is all of it
_SHARE_DRAWS, _ENOUGH_FOUND = 2000, 20


def unconstrained_draws(space: Space, rng: Random, pinned: Mapping[str, Any]) -> Iterator[Params]:
    """Endless random configurations with the `pinned` values, whether allowed or not."""

    def choose(case: Parameter) -> Any:
        return pinned[case.name] if case.name in pinned else value_at(case.domain, rng.random())

    return (space.configuration(choose) for _ in count())


def draw_allowed(space: Space, rng: Random, pinned: Mapping[str, Any]) -> Params | None:
    """A random allowed configuration with the `pinned` values, or None if none was found."""
    part = space.constrained
    is_free = any(name not in pinned for name in part.swept)
    draws = islice(unconstrained_draws(part, rng, pinned), MOST_DRAWS if is_free else 1)
    found = next(filter(part.allows, draws), None)
    if found is None and part.unconstrained_size <= QUICK_TO_LIST:
        found = next(part.grid(pinned), None)
    if found is None:
        return None
    whole = unconstrained_draws(space, rng, {**pinned, **found})
    return next(filter(space.allows, islice(whole, _NEARBY_DRAWS)), None)


def allowed_near(
    space: Space, params: Params, rng: Random, pinned: Mapping[str, Any]
) -> Iterator[Params]:
    """Allowed configurations, from about the nearest to `params` outwards. There may be none.

    Only what the constraints depend on moves, and never the `pinned` values.
    """
    movable = space.constrained.parameters.keys() - pinned.keys()

    def choose(distance: float, case: Parameter) -> Any:
        name, domain = case.name, case.domain
        if name not in params or space.parameters[name].case_for(params) != case:
            return value_at(domain, rng.random())
        if name not in movable or rng.random() < 0.5 - distance / 2:
            return params[name]
        if not domain.is_numeric:
            return value_at(domain, rng.random()) if rng.random() < distance else params[name]
        place = abs(place_of(domain, params[name]) + rng.gauss(0, distance)) % 2
        # Reflected, or draws would heap up at the ends.
        return value_at(domain, min(place, 2 - place))

    distances = (_NEAREST ** (1 - draw / _NEARBY_DRAWS) for draw in range(_NEARBY_DRAWS))
    return filter(space.allows, (space.configuration(partial(choose, d)) for d in distances))


def allowed_share(space: Space) -> tuple[float, bool]:
    """The share of the space that the constraints allow, and whether that is exact."""
    part, allowed, drawn = space.constrained, 0, 0
    if space.is_finite and part.unconstrained_size <= QUICK_TO_LIST:
        return space.exact_size / space.unconstrained_size, True
    draws = unconstrained_draws(part, Random(0), {})
    while drawn < (_SHARE_DRAWS if allowed >= _ENOUGH_FOUND else MOST_DRAWS):
        allowed, drawn = allowed + part.allows(next(draws)), drawn + 1
    return max(allowed, 1) / drawn, False


def _listed(domain: Choice) -> list[Any]:
    """In an order that the file's does not change."""
    if domain.is_numeric:
        return sorted(domain.values())
    return [domain.by_text[text] for text in sorted(domain.by_text)]


def value_at(domain: Domain, place: float) -> Any:
    """The value at a `place` from 0 to 1. Each value with a step gets a share of that span."""
    if isinstance(domain, Choice):
        return _listed(domain)[min(int(place * domain.size), int(domain.size) - 1)]
    low, high = _ends(domain)
    return domain.nearest((math.exp if domain.log else float)(low + place * (high - low)))


def place_of(domain: Domain, value: Any) -> float:
    """Undoes `value_at`."""
    if isinstance(domain, Choice):
        return (_listed(domain).index(value) + 0.5) / domain.size
    low, high = _ends(domain)
    return ((math.log(value) if domain.log else value) - low) / (high - low or 1)


def _ends(domain: Range) -> tuple[float, float]:
    scale, margin = math.log if domain.log else float, (domain.step or 0) / 2
    return scale(domain.low - margin), scale(domain.nearest(domain.high) + margin)

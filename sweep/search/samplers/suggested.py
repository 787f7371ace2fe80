"""Shows a sampler the suggested parameters beside the declared ones, and the imported trials."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sweep.search.ranking import Repeats
from sweep.spec.domains import Domain, Range
from sweep.spec.drawing import place_of, value_at
from sweep.spec.space import Parameter, Params
from sweep.store.state import State

_PLACES = Range(0.0, 1.0, integer=False)  # searched in place of a domain that varies


class JointSpace:
    """The space of `spec`, which has each name that the function has asked for so far.

    Every configuration has every such name here. One that a trial never asked for keeps the place
    that it was dealt, and the sampler learns that it made no difference there.
    """

    def __init__(self, state: State) -> None:
        self._state, declared = state, state.run.spec
        self._asked = dict(state.suggested.asked)
        # Places are random unless a sampler chooses them.
        names = () if declared.sampler_name == "random" else self._asked.keys() - declared.params
        self._domains: dict[str, Domain] = {n: self._asked[n] or _PLACES for n in sorted(names)}
        self.spec = declared.with_suggested(self._domains)

    @property
    def is_outdated(self) -> bool:
        """Whether the function has since asked for something new."""
        return self._asked != self._state.suggested.asked

    def split(self, drawn: Params) -> tuple[Params, dict[str, float]]:
        """The declared values in a sampler's draw, and the places of the rest."""
        places = {name: place_of(domain, drawn[name]) for name, domain in self._domains.items()}
        return {name: value for name, value in drawn.items() if name not in places}, places

    def earlier(self) -> Iterator[Repeats]:
        """All that a new sampler should learn from."""
        imported = ([trial] for trial in self._state.imported)
        return filter(None, map(self.seen, (*imported, *self._state.roots())))

    def seen(self, repeats: Repeats) -> Repeats | None:
        """`repeats` with their configuration in this space, or None if they lie outside it."""
        if not (self._domains or repeats[0].source):
            return repeats
        first, draw = copy.copy(repeats[0]), self._state.draw_of(repeats[0])
        values = first.configuration or first.params

        def choose(case: Parameter) -> Any:
            name, domain = case.name, case.domain
            if name in self._domains and (domain is _PLACES or name not in values):
                return value_at(domain, draw.place(name))
            if name not in values and not case.swept:
                return next(domain.values())
            return domain.spelling(values[name])

        with suppress(LookupError):
            first.configuration = self.spec.space.configuration(choose)
            return [first, *repeats[1:]]
        return None

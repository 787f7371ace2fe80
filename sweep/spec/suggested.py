"""Parameters that a function asks for as it runs, as in `trial.suggest_float("x", 0, 1)`.

Their ranges may depend on earlier values, so a sampler cannot choose the values ahead. It chooses
a *place* from 0 to 1 for each name instead, and the value is what lies at that place in whichever
range is asked for. The journal has the places before the trial starts, so a worker never waits for
a value, and gets the same one after a kill.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

from sweep.spec.domains import Choice, Domain, Range, canonical
from sweep.spec.names import digest

StoredDomain = list[Any] | dict[str, Any]  # the choices, or the fields of a Range


class Draw(NamedTuple):
    """What decides a configuration's suggested values."""

    seed: int = 0  # the study's
    number: int = 0  # of the configuration's first trial
    places: dict[str, float] | None = None  # of the names that its sampler knew
    settled: dict[str, Any] | None = None  # the values that its other trials have trained with

    def place(self, name: str) -> float:
        """The sampler's place for `name`, or else a random one that is the same every time."""
        if self.places and name in self.places:
            return self.places[name]
        return int(digest(ascii((self.seed, self.number, name)).encode())[:13], 16) / 16**13


def stored_domain(domain: Domain) -> StoredDomain:
    """A domain as plain data."""
    return list(domain.values()) if isinstance(domain, Choice) else asdict(domain)


def domain_from(stored: StoredDomain) -> Domain:
    """Undoes `stored_domain`."""
    if isinstance(stored, dict):
        return Range(**stored)
    return Choice({canonical(value): value for value in stored})

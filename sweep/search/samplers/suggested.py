"""Shows a sampler the suggested parameters beside the declared ones, and the imported trials."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sweep.search.means import Repeats
from sweep.search.samplers.branches import Branches
from sweep.spec.domains import Domain, Range, canonical
from sweep.spec.drawing import place_of, value_at
from sweep.spec.space import Parameter, Params
from sweep.spec.suggested import domain_from
from sweep.store.state import State, TrialState

_PLACES = Range(0.0, 1.0, integer=False)  # searched in place of a domain that varies


class _Tried:
    """The draws that trials were made from. Those of the `varying` names are places.

    Many places in a small domain give one value, so a draw also repeats a trial if it gives that
    trial's values in the domains that the trial asked for.
    """

    def __init__(self, varying: set[str]) -> None:
        self._varying = varying
        self._values: set[str] = set()
        # The domains that trials asked for: by the values of the other names, then by their text.
        self._domains: dict[str, dict[str, dict[str, Domain]]] = {}

    def add(self, drawn: Params, trial: TrialState) -> None:
        names = self._varying.intersection(drawn, trial.suggested)
        asked = {name: trial.suggested[name] for name in names}
        domains = {name: domain_from(stored) for name, stored in asked.items()}
        self._domains.setdefault(self._others(drawn), {})[canonical(asked)] = domains
        self._values.add(canonical(drawn | {name: trial.params[name] for name in asked}))

    def __contains__(self, drawn: Params) -> bool:
        return any(
            canonical(drawn | {n: value_at(each, drawn[n]) for n, each in domains.items()})
            in self._values
            for domains in self._domains.get(self._others(drawn), {}).values()
            if domains.keys() <= drawn.keys()
        )

    def _others(self, drawn: Params) -> str:
        return canonical({name: each for name, each in drawn.items() if name not in self._varying})


class JointSpace:
    """The space of `spec`, which has each name that the function has asked for so far.

    A name has the `when` that `Branches` finds. Without one it is in every configuration: a trial
    that never asked for it keeps the place that it was dealt, which then made no difference.
    """

    def __init__(self, state: State) -> None:
        self._state, declared = state, state.run.spec
        self._asked = dict(state.suggested.asked)
        # Places are random unless a sampler chooses them.
        names = () if declared.sampler_name == "random" else self._asked.keys() - declared.params
        self._domains: dict[str, Domain] = {n: self._asked[n] or _PLACES for n in sorted(names)}
        plain = {n: p.domain for n, p in declared.space.parameters.items() if not p.alternatives}
        self._branches = Branches(self._domains, plain | self._domains)
        for repeats in state.roots() if self._domains else ():
            self._note(repeats[0])
        self._conditions = self._branches.conditions()
        self._tried = _Tried({name for name, each in self._domains.items() if each is _PLACES})
        self.spec = declared.with_suggested(self._domains, self._conditions)

    @property
    def is_outdated(self) -> bool:
        """Whether the function has since asked for something new, or shown another branch."""
        is_same = self._asked == self._state.suggested.asked
        return not is_same or self._conditions != self._branches.conditions()

    def is_new(self, drawn: Params) -> bool:
        """Whether a sampler's draw differs from those of the trials that have been `seen`."""
        return drawn not in self._tried

    def split(self, drawn: Params) -> tuple[Params, dict[str, float]]:
        """The declared values in a sampler's draw, and the places of the rest."""
        places = {
            n: place_of(domain, drawn[n]) for n, domain in self._domains.items() if n in drawn
        }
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
        self._note(first)

        def choose(case: Parameter) -> Any:
            name, domain = case.name, case.domain
            if name in self._domains and (domain is _PLACES or name not in values):
                return value_at(domain, draw.place(name))
            if name not in values and not case.swept:
                return next(domain.values())
            return domain.spelling(values[name])

        with suppress(LookupError):
            first.configuration = self.spec.space.configuration(choose)
            if not first.source:
                self._tried.add(first.configuration, first)
            return [first, *repeats[1:]]
        return None

    def _note(self, trial: TrialState) -> None:
        if trial.configuration and trial.revision == self._state.suggested.revision:
            asked = {name: trial.params[name] for name in trial.suggested}
            # A trial that has reported has built its model, and so has most likely asked for all.
            self._branches.note(self._state.declared_of(trial) | asked, is_whole=trial.epoch > 0)

"""New points to try, none of them twice."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from sweep.errors import InputError, suggest
from sweep.spec.domains import canonical
from sweep.spec.names import configuration_key
from sweep.spec.space import Params
from sweep.store.state import State, TrialState

if TYPE_CHECKING:
    from sweep.search.samplers.base import Sampler

BLIND_SAMPLERS = ("grid", "random", "qmc")  # results change nothing that they propose
SAMPLER_NAMES = (*BLIND_SAMPLERS, "tpe", "cmaes", "gp", "nsga2")
_INFORMED_DRAWS = 4
_DRAWS = 24


Notes = dict[str, Any]


class Proposal(NamedTuple):
    params: Params
    notes: Notes  # what the sampler must remember about it


class Proposer:
    def __init__(self, state: State) -> None:
        self._state, self._spec = state, state.spec
        self._name = self._spec.sampler_name
        self.is_blind = self._name in BLIND_SAMPLERS
        self._starts = self._untried_starts()
        self._grid = self._spec.space.grid()
        self._loaded: Sampler | None = None

    def check(self) -> None:
        """Raises InputError for a sampler that cannot work."""
        name, options = self._name, self._spec.sampler[self._name]
        if name not in SAMPLER_NAMES:
            raise InputError(f"unknown sampler. {suggest(name, SAMPLER_NAMES)}", ("sampler",))
        if name in ("grid", "random") and options:
            raise InputError(f"{name} takes no options.", ("sampler", name))
        # Importing Optuna would delay the workers' start, so skip it for the plain cases.
        if options or name in ("cmaes", "gp"):
            self._sampler()

    def propose(self) -> Proposal | None:
        """The next point, or None when the space is exhausted."""
        for pinned in self._starts:
            if proposal := self._new_point(pinned, self._spec.space.grid(pinned)):
                return proposal
        return self._new_point({}, self._grid)

    def observe(self, repeats: list[TrialState]) -> None:
        if self._loaded and self._informs(repeats):
            self._loaded.observe(repeats)

    def _informs(self, repeats: list[TrialState]) -> bool:
        # A child's score is owed to its ancestors' parameters as well as its own.
        return self._name != "random" and repeats[0].parent is None

    def _sampler(self) -> "Sampler":
        if self._loaded is None:
            from sweep.search.samplers.builtin import SAMPLERS

            configurations = filter(self._informs, self._state.configurations.values())
            self._loaded = SAMPLERS[self._name](self._spec, configurations)
        return self._loaded

    def _new_point(self, pinned: Params, grid: Iterator[Params]) -> Proposal | None:
        """Draws, more blindly as points repeat. Only the grid can prove that none is left."""
        is_finite = self._spec.space.is_finite
        # A space's one continuous branch may be rarely drawn.
        draws = _DRAWS if is_finite or pinned else 100 * _DRAWS
        for draw in range(0 if self._name == "grid" else draws):
            blind = self._name == "random" or draw >= _INFORMED_DRAWS
            point, notes = self._sampler().draw((len(self._state.trials), draw), pinned, blind)
            if self._is_new(point):
                return Proposal(point, notes)
        untried = filter(self._is_new, grid if is_finite else ())
        return next((Proposal(point, {}) for point in untried), None)

    def _is_new(self, point: Params) -> bool:
        return configuration_key(point, self._state.run.defaults) not in self._state.configurations

    def _untried_starts(self) -> Iterator[Params]:
        """Each point of `start_with` that no existing set accounts for."""
        points = [repeats[0].configuration or {} for repeats in self._state.configurations.values()]
        untried = []
        for start in self._spec.starts:
            index = next((i for i, point in enumerate(points) if _has(point, start)), None)
            if index is None:
                untried.append(start)
            else:
                del points[index]
        return iter(untried)


def _has(point: Params, values: Mapping[str, Any]) -> bool:
    return all(k in point and canonical(point[k]) == canonical(v) for k, v in values.items())

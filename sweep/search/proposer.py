"""New points to try, none of them twice."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sweep.errors import InputError
from sweep.spec.domains import canonical
from sweep.spec.names import configuration
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import State, TrialState

if TYPE_CHECKING:
    from sweep.search.samplers import Sampler

BLIND_SAMPLERS = ("grid", "random")  # results change nothing that they propose
_INFORMED_DRAWS = 4
_DRAWS = 24


def check_sampler(spec: Spec) -> None:
    name = spec.sampler_name
    if name == "grid" and spec.sampler[name]:
        raise InputError("a grid takes no options.", ("sampler", name))
    # Importing Optuna would delay the workers' start, so skip it for the plain cases.
    if name not in ("grid", "random", "tpe") or spec.sampler[name]:
        from sweep.search.samplers import create_sampler

        create_sampler(spec, spec.seed)


class Proposer:
    def __init__(self, state: State, sets: Mapping[str, list[TrialState]]) -> None:
        self._state, self._spec, self._sets = state, state.spec, sets
        self.is_blind = self._spec.sampler_name in BLIND_SAMPLERS
        self._starts = self._untried_starts()
        self._grid = self._spec.space.grid()

    def propose(self) -> Params | None:
        """The next point, or None when the space is exhausted."""
        for pinned in self._starts:
            if (point := self._new_point(pinned, self._spec.space.grid(pinned))) is not None:
                return point
        return self._new_point({}, self._grid)

    def observe(self, key: str) -> None:
        if not self.is_blind and "_sampler" in vars(self):
            self._sampler.observe(key, self._sets[key])

    @cached_property
    def _sampler(self) -> "Sampler":
        from sweep.search.samplers import Sampler

        sampler = Sampler(self._spec)
        for key, members in () if self.is_blind else self._sets.items():
            sampler.observe(key, members)
        return sampler

    def _new_point(self, pinned: Params, grid: Iterator[Params]) -> Params | None:
        """Draws, more blindly as points repeat. Only the grid can prove that none is left."""
        for draw in range(0 if self._spec.sampler_name == "grid" else _DRAWS):
            blind = self.is_blind or draw >= _INFORMED_DRAWS
            point = self._sampler.draw((len(self._state.trials), draw), pinned, blind)
            if self._is_new(point):
                return point
        if self._spec.space.is_finite:
            return next(filter(self._is_new, grid), None)
        return None if pinned else self._draw_until_new()

    def _draw_until_new(self) -> Params | None:
        """For a space whose one continuous branch is rarely drawn."""
        places = ((len(self._state.trials), draw) for draw in range(_DRAWS, 100 * _DRAWS))
        return next(filter(self._is_new, (self._sampler.draw(p, {}, True) for p in places)), None)

    def _is_new(self, point: Params) -> bool:
        return configuration(point, self._state.run.defaults) not in self._sets

    def _untried_starts(self) -> Iterator[Params]:
        """Each point of `start_with` that no existing set accounts for."""
        points = [members[0].point or {} for members in self._sets.values()]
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

"""The space of parameters: which are active, what lies inside, and its grid."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from sweep.spec.domains import Domain, canonical, same

Params = dict[str, Any]


@dataclass(frozen=True)
class Parameter:
    """One parameter. It is active while each parameter in `when` has a value listed there."""

    name: str
    domain: Domain
    when: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def swept(self) -> bool:
        """Whether this parameter can take more than one value."""
        return self.domain.size > 1

    def is_active(self, params: Mapping[str, Any]) -> bool:
        """Whether this parameter's conditions hold, given the values of the others."""
        return all(
            name in params and canonical(params[name]) in map(canonical, values)
            for name, values in self.when.items()
        )


@dataclass(frozen=True)
class Space:
    """All the configurations that a sweep file's `params` allow."""

    parameters: dict[str, Parameter]  # in the file's order

    @cached_property
    def swept(self) -> list[str]:
        """The names of the parameters that can take more than one value."""
        return [name for name, parameter in self.parameters.items() if parameter.swept]

    @cached_property
    def fixed(self) -> Params:
        """The value of each parameter that has only one."""
        return {n: next(p.domain.values()) for n, p in self.parameters.items() if not p.swept}

    @cached_property
    def parents_first(self) -> list[Parameter]:
        graph = {name: parameter.when for name, parameter in self.parameters.items()}
        depth: dict[str, int] = {}
        for name in TopologicalSorter(graph).static_order():
            depth[name] = max((depth[parent] + 1 for parent in graph[name]), default=0)
        return sorted(self.parameters.values(), key=lambda parameter: depth[parameter.name])

    @cached_property
    def is_finite(self) -> bool:
        """Whether the configurations can be listed, since no range is continuous."""
        return all(parameter.domain.size < math.inf for parameter in self.parameters.values())

    @cached_property
    def size(self) -> float:
        """The number of configurations, found without listing them."""
        return self._count(self.parents_first, {}) if self.is_finite else math.inf

    def configuration(self, choose: Callable[[Parameter], Any]) -> Params:
        """Makes a configuration by asking `choose` for each active parameter, parents first."""
        chosen: Params = {}
        for parameter in self.parents_first:
            if parameter.is_active(chosen):
                chosen[parameter.name] = choose(parameter)
        return self._in_file_order(chosen)

    def grid(self, pinned: Mapping[str, Any] | None = None) -> Iterator[Params]:
        """Every configuration of a finite space that has the `pinned` values, lazily."""
        given = self.fixed | dict(pinned or {})

        def extend(chosen: Params, start: int) -> Iterator[Params]:
            for index, parameter in enumerate(self.parents_first[start:], start + 1):
                if not parameter.is_active(chosen):
                    continue
                if parameter.name not in given:
                    for value in parameter.domain.values():
                        yield from extend({**chosen, parameter.name: value}, index)
                    return
                chosen[parameter.name] = given[parameter.name]
            yield self._in_file_order(chosen)

        return extend({}, 0)

    def project(self, params: Mapping[str, Any], defaults: Mapping[str, Any]) -> Params | None:
        """The configuration of this space that trains the same as `params`, if there is one.

        `defaults` are the trainer's values for the parameters that it is not given.
        """
        filled = {**defaults, **params}
        try:
            found = self.configuration(lambda each: each.domain.spelling(filled[each.name]))
        except LookupError:
            return None
        dropped = params.keys() - found.keys()
        if all(name in defaults and same(params[name], defaults[name]) for name in dropped):
            return found
        return None

    def _in_file_order(self, params: Params) -> Params:
        return {name: params[name] for name in self.parameters if name in params}

    def _count(self, parameters: list[Parameter], chosen: Params) -> float:
        total: float = 1
        for index, parameter in enumerate(parameters):
            if not parameter.is_active(chosen):
                continue
            rest = parameters[index + 1 :]
            named = {canonical(v): v for other in rest for v in other.when.get(parameter.name, [])}
            if named:
                # Values that no condition names all lead to the same count.
                unnamed = parameter.domain.size - len(named)
                count = sum(self._count(rest, chosen | {parameter.name: v}) for v in named.values())
                return total * (count + (unnamed and unnamed * self._count(rest, chosen)))
            total *= parameter.domain.size
        return total

"""The space of parameters: which are active, what lies inside, and its grid."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from sweep.errors import InputError
from sweep.spec.domains import Choice, Domain, canonical, same
from sweep.spec.expressions import Expression, Inactive
from sweep.spec.values import look_up, owner_of

Params = dict[str, Any]
Conditions = dict[str, list[Any]]  # the values that each of some other parameters must have
QUICK_TO_LIST = 20_000  # configurations


def _hold(when: Conditions, params: Mapping[str, Any]) -> bool:
    return all(
        name in params and canonical(params[name]) in map(canonical, values)
        for name, values in when.items()
    )


def describe_conditions(when: Conditions) -> str:
    """Conditions in words: "optimizer is sgd or momentum"."""
    return " and ".join(f"{name} is {' or '.join(map(str, each))}" for name, each in when.items())


@dataclass(frozen=True)
class Parameter:
    """One parameter. It is active while each parameter in `when` has a value listed there.

    One with different values under each of several conditions has those as its `alternatives`.
    Its own `domain` then only outlines theirs, for tables and charts.
    """

    name: str
    domain: Domain
    when: Conditions = field(default_factory=dict)
    alternatives: tuple["Parameter", ...] = ()
    is_alternative: bool = False

    @property
    def cases(self) -> tuple["Parameter", ...]:
        """Its alternatives, or else itself. At most one is active."""
        return self.alternatives or (self,)

    @cached_property
    def label(self) -> str:
        """Its name among the cases of all parameters, which a sampler searches separately."""
        when = f" (when {describe_conditions(self.when)})"
        return self.name + when * self.is_alternative

    @property
    def swept(self) -> bool:
        """Whether this parameter can take more than one value."""
        return self.domain.size > 1

    def is_active(self, params: Mapping[str, Any]) -> bool:
        """Whether the conditions in `when` hold, given the values of the other parameters."""
        return _hold(self.when, params)

    def case_for(self, params: Mapping[str, Any]) -> "Parameter | None":
        """Itself, or the one of its alternatives that is active beside `params`, if any is."""
        active = (case for case in self.alternatives if case.is_active(params))
        return next(active, None) if self.alternatives else self


@dataclass(frozen=True)
class Derived:
    """A parameter with an `expr`. It is active while `when` holds and all that it reads is."""

    expression: Expression
    when: Conditions


@dataclass(frozen=True)
class Space:
    """All the configurations that a sweep file's `params` and `constraints` allow."""

    parameters: dict[str, Parameter]  # in the file's order, without the derived ones
    derived: dict[str, Derived] = field(default_factory=dict)  # each after those that it reads
    constraints: tuple[Expression, ...] = ()
    order: tuple[str, ...] = field(default=(), compare=False)  # of all names, as in the file

    @cached_property
    def swept(self) -> list[str]:
        """The names of the parameters that can take more than one value, and are not derived."""
        return [name for name, parameter in self.parameters.items() if parameter.swept]

    @cached_property
    def varying(self) -> set[str]:
        """The names of all the parameters that may differ between trials."""
        return {*self.swept, *self.derived}

    @cached_property
    def fixed(self) -> Params:
        """The value of each parameter that has only one."""
        return {n: next(p.domain.values()) for n, p in self.parameters.items() if not p.swept}

    @cached_property
    def parents_first(self) -> list[Parameter]:
        """The cases of every parameter, each after those that its conditions look at."""
        graph = {name: self._parents(name) for name in self.parameters}
        depth: dict[str, int] = {}
        for name in TopologicalSorter(graph).static_order():
            depth[name] = max((depth[parent] + 1 for parent in graph[name]), default=0)
        cases = (case for parameter in self.parameters.values() for case in parameter.cases)
        return sorted(cases, key=lambda case: depth[case.name])

    @cached_property
    def is_finite(self) -> bool:
        """Whether the configurations can be listed, since no range is continuous."""
        return all(case.domain.size < math.inf for case in self.parents_first)

    @cached_property
    def unconstrained_size(self) -> float:
        """The number of configurations if there were no constraints, found without listing them."""
        return self._count(self.parents_first, {}) if self.is_finite else math.inf

    @cached_property
    def size(self) -> float:
        """As `exact_size` where that is quick to find, and otherwise a number above it."""
        is_quick = self.constrained.unconstrained_size <= QUICK_TO_LIST
        return self.exact_size if is_quick else self.unconstrained_size

    @cached_property
    def exact_size(self) -> float:
        """The number of configurations. It lists the `constrained` part, which may take long."""
        if not (self.is_finite and self.constraints):
            return self.unconstrained_size
        rest = [case for case in self.parents_first if case.name not in self.constrained.parameters]
        return sum(self._count(rest, chosen) for chosen in self.constrained.grid())

    @cached_property
    def constrained(self) -> "Space":
        """The space of only those parameters that the constraints depend on."""
        names = self.sources(name for each in self.constraints for name in each.names)
        parameters = {n: each for n, each in self.parameters.items() if n in names}
        derived = {n: each for n, each in self.derived.items() if n in names}
        return Space(parameters, derived, self.constraints, self.order)

    @cached_property
    def outline(self) -> "Space":
        """The space as charts show it, with one domain for each parameter."""
        return Space({n: replace(each, alternatives=()) for n, each in self.parameters.items()})

    def sources(self, names: Iterable[str]) -> set[str]:
        """These parameters, and all that decide their values or whether they are active."""
        found, waiting = set(), set(names)
        while waiting:
            found.add(name := waiting.pop())
            waiting |= self._parents(name) - found
        return found

    def can_have(self, name: str) -> bool:
        """Whether `name` is a parameter, or a part such as `pair.n` of one of its values."""
        owner = owner_of(name, self.order)
        if owner == name or owner in self.derived:
            return True
        domain = self.parameters[owner].domain if owner else None
        for value in domain.values() if isinstance(domain, Choice) else ():
            with suppress(KeyError):
                look_up(name, {str(owner): value})
                return True
        return False

    def configuration(self, choose: Callable[[Parameter], Any]) -> Params:
        """Asks `choose` for each active case, parents first. The result may not be allowed."""
        chosen: Params = {}
        for parameter in self.parents_first:
            if parameter.is_active(chosen):
                chosen[parameter.name] = choose(parameter)
        return self._completed(chosen)

    def allows(self, params: Params) -> bool:
        """Whether a configuration meets the constraints, and has its derived values."""
        try:
            return self.broken_constraint(params) is None
        except InputError:
            return False

    def broken_constraint(self, params: Params) -> Expression | None:
        """The first that `params` break. Raises InputError if an expression fails before that."""
        for constraint in self.constraints:
            try:
                holds = constraint.value(params)
            except Inactive:  # so it does not apply
                continue
            if not isinstance(holds, bool):
                raise constraint.fault(f"must be true or false, but is {holds!r:.40}", params)
            if not holds:
                return constraint
        for name in self.derived:
            if name not in params:
                self._derive(name, dict(params))  # which raises whatever kept it out
        return None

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
            yield self._completed(chosen)

        return filter(self.allows, extend({}, 0))

    def project(self, params: Mapping[str, Any], defaults: Mapping[str, Any]) -> Params | None:
        """The configuration of this space that trains the same as `params`, if there is one.

        `defaults` are the trainer's values for the parameters that it is not given.
        """
        filled = {**defaults, **params}
        try:
            found = self.configuration(lambda each: each.domain.spelling(filled[each.name]))
        except LookupError:
            return None
        dropped, derived = params.keys() - found.keys(), found.keys() & self.derived
        if (
            all(name in defaults and same(params[name], defaults[name]) for name in dropped)
            and all(name in filled and same(filled[name], found[name]) for name in derived)
            and self.allows(found)
        ):
            return found
        return None

    def depends_on(self, name: str) -> bool:
        """Whether the parameter `name` serves others: in an `expr`, a `when`, or as a bound."""
        is_bound = name not in self.swept and any(name in each.names for each in self.constraints)
        return is_bound or any(name in self._parents(other) for other in self.order)

    def _parents(self, name: str) -> set[str]:
        if derived := self.derived.get(name):
            return {*derived.when, *derived.expression.names}
        return {parent for case in self.parameters[name].cases for parent in case.when}

    def _completed(self, chosen: Params) -> Params:
        """`chosen` with each derived value that can be worked out, in the file's order."""
        for name in self.derived:
            with suppress(InputError):
                self._derive(name, chosen)
        return {name: chosen[name] for name in self.order or self.parameters if name in chosen}

    def _derive(self, name: str, chosen: Params) -> None:
        if _hold(self.derived[name].when, chosen):
            with suppress(Inactive):
                chosen[name] = self.derived[name].expression.value(chosen)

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

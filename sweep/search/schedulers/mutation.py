"""How a child's parameters differ from its parent's."""

from dataclasses import dataclass
from random import Random
from typing import Any

from sweep.errors import InputError, suggest
from sweep.spec.domains import Choice, Domain, Range
from sweep.spec.drawing import value_at
from sweep.spec.space import Params, Space


def mutable_names(space: Space, safe: frozenset[str] | None, asked: list[str] | None) -> list[str]:
    """The parameters that can change under a checkpoint. `asked` is the option `mutate`.

    `safe` lists those that the engine knows to keep every shape, and is None for other trainers.
    Of a user's own parameters only fractional ones are assumed to, since whole numbers and names
    so often set a size.
    """
    conditions = {name for case in space.parents_first for name in case.when}
    free = [name for name in space.swept if name not in conditions]
    fractional = [name for name in free if _is_fractional(space.parameters[name].domain)]
    by_default = fractional if safe is None else [name for name in free if name in safe]
    key = ("scheduler", "pbt", "mutate")
    for name in asked or ():
        if name not in space.swept:
            cure = suggest(str(name), space.swept)
            raise InputError(f"{name} is not a swept parameter. {cure}", key)
        if name in conditions:
            raise InputError(f"{name} cannot mutate, since a `when` depends on it. Remove it.", key)
        if safe is not None and name not in (*by_default, *fractional):
            message = f"{name} cannot mutate: the parent's checkpoint might not fit. Remove it."
            raise InputError(message, key)
    if names := by_default if asked is None else asked:
        return sorted(set(names))
    raise InputError(
        "pbt has nothing to mutate. Sweep a float such as lr, or name parameters that keep every "
        "shape, as in `{pbt: {mutate: [batch_size]}}`.",
        ("scheduler",),
    )


@dataclass(frozen=True)
class Mutator:
    """Changes the parameters in `names`. `factor` and `resample` are the options of `pbt`."""

    space: Space
    names: list[str]
    factor: float
    resample: float

    def mutate(self, parent: Params, rng: Random) -> Params:
        """A child's configuration, from its `parent`'s. It is that, if the change is forbidden."""
        changed = dict(parent)
        for name in (name for name in self.names if name in parent):
            case = self.space.parameters[name].case_for(parent)
            if not (case and case.swept):
                continue
            domain = case.domain
            if rng.random() < self.resample:
                changed[name] = value_at(domain, rng.random())
            elif isinstance(domain, Range):
                changed[name] = self._nudge(domain, parent[name], rng.choice((-1, 1)))
            else:
                changed[name] = _neighbour(domain, parent[name], rng)
        child = self.space.configuration(lambda case: changed[case.name])
        return child if self.space.allows(child) else parent

    def _nudge(self, domain: Range, value: float, direction: int) -> float:
        if domain.log:
            distance = abs(value * self.factor**direction - value)
        else:
            # A product could never leave zero.
            distance = (self.factor - 1) / 2 * (domain.high - domain.low)
        return domain.nearest(value + direction * max(distance, domain.step or 0))


def _is_fractional(domain: Domain) -> bool:
    if isinstance(domain, Range):
        return not domain.integer
    return domain.is_numeric and any(value % 1 for value in domain.values())


def _neighbour(domain: Choice, value: Any, rng: Random) -> Any:
    if not domain.is_numeric:
        return value
    values = sorted(domain.values())
    index = values.index(value) + rng.choice((-1, 1))
    return values[min(max(index, 0), len(values) - 1)]

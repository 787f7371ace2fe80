"""Learns from a function's trials the `when` of each parameter that it asks for only sometimes.

Without that, a sampler varies values that a branch never reads, and trains the same thing again
and again. A condition only guides the sampler: a name that is asked for after all gets a random
place, and that trial then corrects the condition.
"""

from collections.abc import Iterable, Mapping

from sweep.spec.domains import Domain, canonical
from sweep.spec.space import Conditions, Params

_MOST_VALUES = 32  # of a parameter that a branch may depend on
_Texts = set[str]


class Branches:
    """Which one of the `parents` decides whether each of the `names` is asked for."""

    def __init__(self, names: Iterable[str], parents: Mapping[str, Domain]) -> None:
        self._parents = {n: each for n, each in parents.items() if 1 < each.size <= _MOST_VALUES}
        # For each parent that may yet be the one: its values with the name, and without.
        self._suspects: dict[str, dict[str, tuple[_Texts, _Texts]]] = {
            name: {parent: (set(), set()) for parent in sorted(self._parents)} for name in names
        }

    def note(self, values: Params, is_whole: bool) -> None:
        """Takes in a trial's `values`, in the order of asking. One that `is_whole` asks no more."""
        order = {name: index for index, name in enumerate(values)}
        texts = {parent: canonical(values[parent]) for parent in self._parents.keys() & order}
        for name, suspects in self._suspects.items():
            for parent, (present, absent) in list(suspects.items()):
                if parent in texts and (name in order or is_whole):
                    (present if name in order else absent).add(texts[parent])
                is_too_late = name in order and order.get(parent, len(order)) >= order[name]
                if is_too_late or present & absent:
                    del suspects[parent]

    def conditions(self) -> dict[str, Conditions]:
        """The simplest `when` that fits every trial, for each name that has one."""
        found = {}
        for name, suspects in self._suspects.items():
            fitting = {parent: seen[1] for parent, seen in suspects.items() if all(seen)}
            if fitting:
                parent = min(fitting, key=lambda each: len(fitting[each]))
                values = self._parents[parent].values()
                found[name] = {parent: [v for v in values if canonical(v) not in fitting[parent]]}
        return found

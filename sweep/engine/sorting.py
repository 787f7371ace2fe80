"""Which of an assignment's trials train together, and how many of them at once."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

from sweep.engine.backends.chosen import backend
from sweep.engine.cache import CachedNetwork, Family
from sweep.engine.options import SHARED_IN_STACK
from sweep.engine.stack import StackedTrial

_WAITING_PARAMETERS = 2**28  # of the networks that wait for their stacks to fill


@dataclass
class Sorter:
    """Sorts trials into stacks, for a sweep file whose `stack` has this value."""

    stack: int | Literal["auto"]

    @property
    def mixes(self) -> bool:
        """Whether one stack may hold several networks, optimizers and seeds."""
        is_asked = backend.find_device().kind == "GPU" if self.stack == "auto" else self.stack > 1
        return backend.MIXES_STACKS and is_asked

    def width(self, cached: CachedNetwork, batch_size: int) -> int:
        """The most trials of this network that one stack should hold."""
        if backend.find_device().names or not (cached.plan.can_stack and cached.findings.can_stack):
            return 1
        width = cached.plan.width(batch_size) if self.stack == "auto" else self.stack
        return min(width, cached.family.widths_that_fit.get(batch_size, width))

    def stacks(self, trials: Iterable[StackedTrial]) -> Iterator[list[StackedTrial]]:
        """Gives each stack once it is full, so that the later networks need not be built yet."""
        waiting: dict[Hashable, list[StackedTrial]] = {}
        # A width outlasts its stack, so that the next can use the same program.
        widths: WeakKeyDictionary[Family, dict[Hashable, int]] = WeakKeyDictionary()
        for stacked in trials:
            family, shared = stacked.cached.family, self._shared(stacked)
            (alike := waiting.setdefault((family, shared), [])).append(stacked)
            if self.mixes:  # or else the worker has been given only as many as one stack holds
                most = self.width(stacked.cached, stacked.settings["batch_size"])
                known = widths.setdefault(family, {})
                width = known[shared] = min(known.get(shared, most), most)
                while len(alike) >= width:  # a large network narrows the stack that it joins
                    yield [alike.pop(0) for _ in range(width)]
                if not alike:
                    del waiting[family, shared]
            if _parameters(waiting.values()) > _WAITING_PARAMETERS:
                yield from map(waiting.pop, list(waiting))
        yield from map(waiting.pop, list(waiting))

    def _shared(self, stacked: StackedTrial) -> Hashable:
        """What the trials of one stack have in common, beside their networks' family."""
        cached, family = stacked.cached, stacked.cached.family
        settings = repr([stacked.settings[name] for name in SHARED_IN_STACK])
        if not self.mixes:
            return cached, stacked.settings["optimizer"], settings
        return family.is_elastic and family.padding.exact_units(cached.network), settings


def _parameters(stacks: Iterable[list[StackedTrial]]) -> int:
    networks = {stacked.cached.network for stack in stacks for stacked in stack}
    return sum(network.parameters for network in networks)

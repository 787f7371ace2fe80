"""Built networks and their traced programs, kept for the trials that follow."""

import json
from collections.abc import Hashable
from dataclasses import replace
from weakref import WeakValueDictionary

from sweep.data.loading import Data
from sweep.engine.architecture import pack_architecture
from sweep.engine.backends.tensorflow.plan import Plan
from sweep.engine.builder import Builder
from sweep.engine.network import Network
from sweep.engine.outline import outline_of
from sweep.engine.program import Program, Variant
from sweep.spec.space import Params

_KEPT_NETWORKS, _KEPT_PROGRAMS = 16, 12
_KEPT_PARAMETERS = 2**23  # in all kept networks together


class _Programs(dict[Variant, Program]):
    """Those of one outline, the least recently used first. A plain dict takes no weak reference."""


class Traced:
    def __init__(self, network: Network, shared: WeakValueDictionary[Hashable, _Programs]) -> None:
        self.network, self.plan = network, Plan(network)
        self.architecture = pack_architecture(network.model)
        self._outline = outline_of(network, self.architecture)
        self._programs = _Programs()
        if self._outline:
            self._programs = shared.setdefault(self._outline, self._programs)

    def program(self, variant: Variant, spare: float) -> Program:
        """One that is compiled already may be wider than was asked, by up to `spare` members."""
        # A stack's layout is fast only when its sizes are known.
        is_loose = self._outline is not None and not variant.stacked
        variant = replace(variant, shapes=self.network.shapes(is_loose))
        if width := variant.width:
            kept = [
                other.width for other in self._programs if replace(other, width=width) == variant
            ]
            fitting = [other for other in kept if other and width <= other <= width + spare]
            variant = replace(variant, width=min(fitting, default=width))
        program = self._programs.pop(variant, None) or Program(self.network, variant)
        self._programs[variant] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program


class Networks:
    """The most recently used ones."""

    def __init__(self, builder: Builder, data: Data) -> None:
        self._builder, self._data = builder, data
        self._kept: dict[tuple[str, int], Traced] = {}
        self._programs: WeakValueDictionary[Hashable, _Programs] = WeakValueDictionary()

    def get(self, params: Params, seed: int) -> Traced:
        key = (json.dumps(self._builder.arguments(params)), seed)
        traced = self._kept.pop(key, None)
        if traced is None:
            sizes = [kept.network.parameters for kept in self._kept.values()]
            while len(sizes) >= _KEPT_NETWORKS or sum(sizes) > _KEPT_PARAMETERS:
                del self._kept[next(iter(self._kept))], sizes[0]
            model = self._builder.build(self._data, json.loads(key[0]), seed)
            traced = Traced(Network(model, self._data), self._programs)
        self._kept[key] = traced
        return traced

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
    """One outline's programs, least recently used first. A plain dict takes no weak reference."""


class CachedNetwork:
    """A network with its plan, its description and its programs. `shared` holds the programs of
    each outline, which networks with that outline have in common.
    """

    def __init__(self, network: Network, shared: WeakValueDictionary[Hashable, _Programs]) -> None:
        self.network, self.plan = network, Plan(network)
        self.architecture = pack_architecture(network.model)
        self._outline = outline_of(network, self.architecture)
        self._programs = _Programs()
        if self._outline:
            self._programs = shared.setdefault(self._outline, self._programs)

    def program(self, variant: Variant, spare: float) -> Program:
        """The network's program for `variant`. One that is compiled already is preferred, if its
        stack has at most `spare` more places than were asked for.
        """
        # A stack's layout is fast only when its sizes are known.
        is_loose = self._outline is not None and not variant.stacked
        variant = replace(variant, shapes=self.network.shapes(is_loose))
        if width := variant.width:
            kept = [v.width or 0 for v in self._programs if replace(v, width=width) == variant]
            fitting = [other for other in kept if width <= other <= width + spare]
            variant = replace(variant, width=min(fitting, default=width))
        program = self._programs.pop(variant, None) or Program(self.network, variant)
        self._programs[variant] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program


class NetworkCache:
    """The networks that a worker has built most recently from `builder` and `data`."""

    def __init__(self, builder: Builder, data: Data) -> None:
        self._builder, self._data = builder, data
        self._kept: dict[tuple[str, int], CachedNetwork] = {}
        self._programs: WeakValueDictionary[Hashable, _Programs] = WeakValueDictionary()

    def get(self, params: Params, seed: int) -> CachedNetwork:
        """The network of a trial with these parameters and this seed, built if it is not kept."""
        key = (json.dumps(self._builder.arguments(params)), seed)
        cached = self._kept.pop(key, None)
        if cached is None:
            sizes = [kept.network.parameters for kept in self._kept.values()]
            while len(sizes) >= _KEPT_NETWORKS or sum(sizes) > _KEPT_PARAMETERS:
                del self._kept[next(iter(self._kept))], sizes[0]
            model = self._builder.build(self._data, json.loads(key[0]), seed)
            cached = CachedNetwork(Network(model, self._data), self._programs)
        self._kept[key] = cached
        return cached

"""Built networks and their traced programs, kept for the trials that follow."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from weakref import WeakValueDictionary

import keras

from sweep.engine.backends.chosen import backend
from sweep.engine.network import Network
from sweep.engine.outline import Outline, outline_of
from sweep.engine.padding import Padding, units_of
from sweep.engine.program import Program, Variant
from sweep.engine.saving import checked_architecture
from sweep.engine.verification import Verdict
from sweep.spec.space import Params
from sweep.store.weights import Arrays

_KEPT_NETWORKS, _KEPT_PROGRAMS = 16, 12
_KEPT_PARAMETERS = 2**23  # in all kept networks together

Programs = dict[Variant, Program]  # the least recently used first
# Makes the Network of a model, which may have the outline of another.
Adopt = Callable[[keras.Model, Network | None], Network]


@dataclass
class Findings:
    """The results of a network's checks against Keras, kept so that none is repeated."""

    verdicts: dict[Variant, Verdict] = field(default_factory=dict)
    validation_sizes: dict[int, int] = field(default_factory=dict)  # by the trial's batch size

    @property
    def can_stack(self) -> bool:
        """Whether no check so far has turned a fast path down."""
        return all(verdict.path == "fast" for verdict in self.verdicts.values())


class Family:
    """The networks of one outline, of which `network` was the first, and their fast programs."""

    def __init__(self, network: Network, outline: Outline | None) -> None:
        self.network, self.plan = network, network.plan(is_stock=outline is not None)
        self.is_elastic = bool(outline and outline.is_elastic)
        self.programs: Programs = {}
        self.findings = Findings()
        self.widths_that_fit: dict[int, int] = {}  # by batch size, where memory has run out

    @cached_property
    def padding(self) -> Padding:
        """How to pad the networks, if the family is elastic."""
        with backend.on_host():
            return Padding(self.network)


class CachedNetwork:
    """A network of `family`, with its plan and its programs. `rebuild` makes its model again."""

    def __init__(
        self,
        network: Network,
        outline: Outline | None,
        family: Family,
        findings: Findings,
        rebuild: Callable[[], Network],
    ) -> None:
        self.network, self.family, self.findings, self._rebuild = network, family, findings, rebuild
        # Only a family's first network is traced.
        network.problem, network.is_pure = family.network.problem, family.network.is_pure
        units = sum(units_of(network)) if family.is_elastic else 0
        scale = units / sum(units_of(family.network)) if units else 1
        self.plan = family.plan.resized(network.parameters, scale)
        self._described = outline.architecture if outline else None
        self._architecture: Arrays | None = None
        self._slow_programs: Programs = {}

    def program(self, variant: Variant, spare: float = 0) -> Program:
        """The network's program for `variant`. One that is compiled already is preferred, if its
        stack has at most `spare` more places than were asked for.
        """
        family, is_fast = self.family, variant.path == "fast"
        programs = family.programs if is_fast else self._slow_programs
        if not variant.room:
            # A stack's layout is fast only when its sizes are known.
            is_loose = (
                is_fast and family.is_elastic and backend.TAKES_ANY_SIZE and not variant.stacked
            )
            variant = replace(variant, shapes=self.network.shapes(is_loose))
        if width := variant.width:
            kept = [v.width or 0 for v in programs if replace(v, width=width) == variant]
            fitting = [other for other in kept if width <= other <= width + spare]
            variant = replace(variant, width=min(fitting, default=width))
        if not (program := programs.pop(variant, None)):
            is_padded = bool(variant.room)
            network = family.network if is_padded else self.network
            program = Program(network, variant, family.padding if is_padded else None)
        programs[variant] = program
        if len(programs) > _KEPT_PROGRAMS:
            del programs[next(iter(programs))]
        return program

    def architecture(self, trained: Arrays) -> Arrays:
        """The arrays that let a checkpoint's model be loaded. The first call checks that they do,
        on the model with the state `trained`.
        """
        if self._architecture is None:
            with backend.building(), self.network.set_to(trained) as model:
                x = self.network.prepare(self.network.sample).x
                self._architecture = checked_architecture(
                    model, x, lambda: self._rebuild().model, self._described
                )
        return self._architecture


class NetworkCache:
    """The networks that a worker has most recently had `build` make from arguments and a seed."""

    def __init__(self, build: Callable[[Params, int], keras.Model], adopt: Adopt) -> None:
        self._build, self._adopt = build, adopt
        self._kept: dict[tuple[str, int], CachedNetwork] = {}
        self._families: WeakValueDictionary[Outline | None, Family] = WeakValueDictionary()
        self._findings: dict[Hashable, Findings] = {}

    def get(self, arguments: Params, seed: int) -> CachedNetwork:
        """The network for these `arguments` of `build` and this seed, built if it is not kept."""
        key = (repr(arguments), seed)
        cached = self._kept.pop(key, None) or self._make(arguments, seed)
        sizes = [kept.network.parameters for kept in self._kept.values()]
        while len(sizes) >= _KEPT_NETWORKS or sum(sizes) > _KEPT_PARAMETERS:
            del self._kept[next(iter(self._kept))], sizes[0]
        self._kept[key] = cached
        return cached

    def clear(self) -> None:
        """Forgets the networks, so that each is built again."""
        self._kept.clear()

    def _make(self, arguments: Params, seed: int) -> CachedNetwork:
        build = partial(self._build, copy.deepcopy(arguments), seed)
        model = build()
        family = self._families.get(outline := outline_of(model))
        network = self._adopt(model, family.network if family else None)
        outline = outline or outline_of(model)  # some models are built only by their first batch
        family = family or self._families.get(outline) or Family(network, outline)
        if outline:
            self._families[outline] = family
        findings = family.findings
        if backend.HAS_LIVE_VARIABLES or not outline:  # elsewhere a check costs a compilation
            findings = self._findings.setdefault((repr(arguments), network.shapes()), Findings())
        return CachedNetwork(network, outline, family, findings, lambda: self._adopt(build(), None))

"""Built networks and their traced programs, kept for the trials that follow."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from sweep.engine.architecture import pack_architecture
from sweep.engine.backends.tensorflow.plan import Plan
from sweep.engine.network import Network
from sweep.engine.outline import outline_of
from sweep.engine.program import Program, Variant
from sweep.engine.saving import checked_architecture
from sweep.engine.verification import Verdict
from sweep.spec.space import Params
from sweep.store.weights import Arrays

_KEPT_NETWORKS, _KEPT_PROGRAMS = 16, 12
_KEPT_PARAMETERS = 2**23  # in all kept networks together


class _Programs(dict[Variant, Program]):
    """One outline's programs, least recently used first. A plain dict takes no weak reference."""


@dataclass
class Findings:
    """What checks have shown of the networks that `build` makes from one set of arguments."""

    verdicts: dict[Variant, Verdict] = field(default_factory=dict)
    validation_sizes: dict[int, int] = field(default_factory=dict)  # by the trial's batch size

    @property
    def can_stack(self) -> bool:
        """Whether no check so far has turned a fast path down."""
        return all(verdict.path == "fast" for verdict in self.verdicts.values())


class CachedNetwork:
    """The network that `make` builds, with its plan and its programs. `shared` holds the programs
    of each outline, which networks with that outline have in common.
    """

    def __init__(
        self,
        make: Callable[[], Network],
        shared: WeakValueDictionary[Hashable, _Programs],
        findings: dict[Hashable, Findings],
    ) -> None:
        self._make, self.network = make, (network := make())
        self.plan = Plan(network)
        network.note_variables(self.plan.variables)
        self.findings = findings.setdefault(network.shapes(), Findings())
        self._architecture: Arrays | None = None
        self._outline = outline_of(network, pack_architecture(network.model))
        self._own = self._fast = _Programs()
        if self._outline:
            self._fast = shared.setdefault(self._outline, _Programs())

    def program(self, variant: Variant, spare: float = 0) -> Program:
        """The network's program for `variant`. One that is compiled already is preferred, if its
        stack has at most `spare` more places than were asked for.
        """
        programs = self._fast if variant.path == "fast" else self._own
        # A stack's layout is fast only when its sizes are known.
        is_loose = programs is not self._own and not variant.stacked
        variant = replace(variant, shapes=self.network.shapes(is_loose))
        if width := variant.width:
            kept = [v.width or 0 for v in programs if replace(v, width=width) == variant]
            fitting = [other for other in kept if width <= other <= width + spare]
            variant = replace(variant, width=min(fitting, default=width))
        program = programs.pop(variant, None) or Program(self.network, variant)
        programs[variant] = program
        if len(programs) > _KEPT_PROGRAMS:
            del programs[next(iter(programs))]
        return program

    def architecture(self, trained: Arrays) -> Arrays:
        """What a checkpoint needs beside a state for the model to load from it. The first call
        tries that, with the state `trained`.
        """
        if self._architecture is None:
            with self.network.set_to(trained) as model:
                x = self.network.prepare(self.network.sample).x
                self._architecture = checked_architecture(model, x, lambda: self._make().model)
        return self._architecture


class NetworkCache:
    """The networks that a worker has most recently had `make` build from arguments and a seed."""

    def __init__(self, make: Callable[[Params, int], Network]) -> None:
        self._make = make
        self._kept: dict[tuple[str, int], CachedNetwork] = {}
        self._programs: WeakValueDictionary[Hashable, _Programs] = WeakValueDictionary()
        self._findings: dict[str, dict[Hashable, Findings]] = {}

    def get(self, arguments: Params, seed: int) -> CachedNetwork:
        """The network for these `arguments` of `build` and this seed, built if it is not kept."""
        key = (repr(arguments), seed)
        cached = self._kept.pop(key, None)
        if cached is None:
            sizes = [kept.network.parameters for kept in self._kept.values()]
            while len(sizes) >= _KEPT_NETWORKS or sum(sizes) > _KEPT_PARAMETERS:
                del self._kept[next(iter(self._kept))], sizes[0]
            findings = self._findings.setdefault(key[0], {})
            cached = CachedNetwork(
                lambda: self._make(copy.deepcopy(arguments), seed), self._programs, findings
            )
        self._kept[key] = cached
        return cached

    def clear(self) -> None:
        """Forgets the networks, so that each is built again."""
        self._kept.clear()

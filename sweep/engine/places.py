"""The trials of a stack side by side: each has one place along the first axis of the state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sweep.engine.batches import Batches
from sweep.engine.heads import SEEN
from sweep.engine.network import Network
from sweep.engine.padding import units_of
from sweep.engine.program import Program
from sweep.engine.variables import Tensors
from sweep.store.weights import Arrays


class Member(NamedTuple):
    """The network and settings of the trial in one place of a stack."""

    network: Network
    settings: dict[str, Any]  # the engine's parameters


class Validation(NamedTuple):
    """What one trial's validation gave."""

    results: dict[str, float]
    seen: list[Arrays]  # the outputs of the last batch, or of each if the network has `scores`


class Places:
    """Converts between the arrays of each of the `members` and the state of their `program`. A
    member's own arrays have no padding, and only the slots of its own optimizer.
    """

    def __init__(self, program: Program, members: Sequence[Member]) -> None:
        self.program, self._network = program, members[0].network
        kinds = {(network, settings["optimizer"]) for network, settings in members}
        of_kind = {kind: program.initial(*kind) for kind in kinds}
        self.initial = [of_kind[network, settings["optimizer"]] for network, settings in members]
        self._networks = [member.network for member in members]
        self._units = [units_of(network) if program.padding else () for network in self._networks]
        self._constants = self._stacked([program.constants(*member) for member in members])

    def __len__(self) -> int:
        return len(self.initial)

    def constants(self, rates: np.ndarray, seeds: list[Any], class_weights: np.ndarray) -> Arrays:
        """What the training loop takes beside the state. `rates` is steps x places."""
        own = zip(rates.T.astype(np.float32), seeds, strict=True)
        others = [{"rates": r, "seed": seed, "class_weights": class_weights} for r, seed in own]
        return self._constants | self._stacked(others)

    def validate(self, state: Tensors, batches: Batches) -> tuple[Tensors, list[Validation]]:
        """The `state` after validating on `batches`, and what each place gave. As in Keras, what
        validation does to the model's variables lasts, such as to a stateful layer's.
        """
        network, seen_names = self._network, self._network.measures.seen_names
        nothing = self._stacked([dict.fromkeys(seen_names, np.zeros(0, np.float32))] * len(self))
        start = (
            {name: state[name] for name in network.initial} | self.zeroed(network.sums) | nothing
        )
        keeps_all = bool(network.measures.scores)
        seen: dict[int, list[Arrays]] = {}
        loop = self.program.testing(batches)
        for pause in loop.run(batches, 0, 0, start, self._constants, one_by_one=keeps_all):
            if keeps_all or pause.is_last:
                seen[pause.steps] = self.unpack(pause.state, seen_names)
        found = [
            Validation(network.results(sums, validating=True), [b[place] for b in seen.values()])
            for place, sums in enumerate(self.unpack(pause.state, network.sums))
        ]
        lasting = (n for n in pause.state if n not in network.sums and not n.startswith(SEEN))
        return state | {name: pause.state[name] for name in lasting}, found

    def zeroed(self, names: list[str]) -> Tensors:
        """These sums of the state, as they are before the first batch."""
        if self.program.variant.path == "eager":
            self._network.model.reset_metrics()  # here a metric may keep its sums in Python
        return self._stacked([{name: self.initial[0][name] for name in names}] * len(self))

    def pack(self, states: list[Arrays]) -> Tensors:
        """The program's state, from that of each place. What one lacks has its initial value."""
        program, whole = self.program, []
        filled = {network: program.initial(network) for network in set(self._networks)}
        for network, units, initial, state in zip(
            self._networks, self._units, self.initial, states, strict=True
        ):
            # The backends differ in their kinds of integers.
            own = {n: state.get(n, a).astype(a.dtype, copy=False) for n, a in initial.items()}
            own = filled[network] | own
            if padding := program.padding:
                own = {n: padding.padded(n, a, units, program.variant.room) for n, a in own.items()}
            whole.append(own)
        return self._stacked(whole)

    def unpack(self, state: Mapping[str, Any], names: Iterable[str] | None = None) -> list[Arrays]:
        """The state of each place, or only its entries with these `names`."""
        program, found = self.program, []
        arrays = {name: np.asarray(state[name]) for name in (state if names is None else names)}
        for place, (units, initial) in enumerate(zip(self._units, self.initial, strict=True)):
            kept = initial if names is None else arrays
            own = {n: arrays[n] if program.is_shared(n) else arrays[n][place, ...] for n in kept}
            if padding := program.padding:
                own = {
                    n: padding.trimmed(n, a, units, program.variant.room) for n, a in own.items()
                }
            found.append(own)
        return found

    def _stacked(self, states: list[Arrays]) -> Tensors:
        return {
            name: first if self.program.is_shared(name) else np.stack([s[name] for s in states])
            for name, first in states[0].items()
        }

"""The trials of a stack side by side: each has one place along the first axis of the state."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sweep.engine.backends.tensorflow.batches import Batches
from sweep.engine.heads import SEEN
from sweep.engine.network import Network
from sweep.engine.program import SETTINGS, Program
from sweep.engine.variables import Tensors
from sweep.store.weights import Arrays


class Validation(NamedTuple):
    """What one trial's validation gave."""

    results: dict[str, float]
    seen: list[Arrays]  # the outputs of the last batch, or of each if the network has `scores`


class Places:
    """Runs `program` for trials of `network` that have these engine `settings`, one dict each."""

    def __init__(self, program: Program, network: Network, settings: list[dict[str, Any]]) -> None:
        self.program, self._network, self._count = program, network, len(settings)
        self.initial = program.initial(network)
        values = {name: [trial[name] for trial in settings] for name in SETTINGS}
        values["clip_norm"] = [norm or math.inf for norm in values["clip_norm"]]
        self._constants = {name: self._by_trial(np.array(v)) for name, v in values.items()}
        self._constants["dropout"] = network.dropout_rates

    def __len__(self) -> int:
        return self._count

    def constants(self, rates: np.ndarray, seed: np.ndarray, class_weights: np.ndarray) -> Arrays:
        """What the training loop takes beside the state. `rates` is steps x trials."""
        others = {"rates": self._by_trial(rates), "seed": seed, "class_weights": class_weights}
        return self._constants | others

    def validate(self, state: Tensors, batches: Batches) -> tuple[Tensors, list[Validation]]:
        """The `state` after validating on `batches`, and what each place gave. As in Keras, what
        validation does to the model's variables lasts, such as to a stateful layer's.
        """
        network, seen_names = self._network, self._network.measures.seen_names
        nothing = self.pack([dict.fromkeys(seen_names, np.zeros(0, np.float32))] * self._count)
        start = (
            {name: state[name] for name in network.initial} | self.zeroed(network.sums) | nothing
        )
        constants = {name: self._constants[name] for name in ("l2", "dropout")}
        keeps_all = bool(network.measures.scores)
        seen: dict[int, list[Arrays]] = {}
        loop = self.program.testing(batches)
        for pause in loop.run(batches, 0, 0, start, constants, one_by_one=keeps_all):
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
        return self.pack([{name: self.initial[name] for name in names}] * self._count)

    def pack(self, states: list[Arrays]) -> Tensors:
        """The program's state, from that of each place."""
        return {
            name: first if self.program.is_shared(name) else np.stack([s[name] for s in states])
            for name, first in states[0].items()
        }

    def unpack(self, state: Mapping[str, Any], names: Iterable[str] | None = None) -> list[Arrays]:
        """The state of each place, or only its entries with these `names`."""
        arrays = {n: np.asarray(state[n]) for n in (self.initial if names is None else names)}
        return [
            {n: a if self.program.is_shared(n) else a[place, ...] for n, a in arrays.items()}
            for place in range(self._count)
        ]

    def _by_trial(self, values: np.ndarray) -> np.ndarray:
        return (values if self.program.variant.stacked else values[..., 0]).astype(np.float32)

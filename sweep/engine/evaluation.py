"""Scoring the model in a checkpoint on a part of its study's data."""

from functools import partial
from pathlib import Path

import numpy as np

from sweep.engine.backends.chosen import backend
from sweep.engine.classes import Scorer
from sweep.engine.network import Network
from sweep.engine.places import Member, Places
from sweep.engine.program import Program, Variant
from sweep.engine.recipe import Recipe
from sweep.engine.saving import model_from
from sweep.engine.variables import values_of
from sweep.engine.verification import Check
from sweep.errors import SweepError
from sweep.store.weights import read_arrays


class Evaluation:
    """Scores the untrained `network` of a `recipe` on one `part` of its data, with the weights of a
    checkpoint. `verdict` is the path that the network needs, found as it is for training.
    """

    def __init__(self, recipe: Recipe, network: Network, part: str) -> None:
        if (examples := getattr(recipe.data, part)) is None:
            raise SweepError("The data has no test part. Return one from load(), under `test`.")
        self._network, self._data = network, recipe.data
        self._settings = settings = recipe.builder.settings(recipe.params, network)
        batches = partial(backend.batches_of, backend.to_device(examples), settings["batch_size"])
        self._batches, self._variant = batches(), Variant(("sgd",), l2=bool(settings["l2"]))
        network.plan()
        program_for, no_weights = partial(Program, network), np.zeros(0, np.float32)
        check = Check(network, "sgd", program_for, batches, self._batches, 1, no_weights, 0)
        self.verdict = check.judge(program_for(self._variant))

    def metrics(self, checkpoint: Path) -> dict[str, float]:
        """Validation's metrics, with no `val_`, for the model in the folder `checkpoint`."""
        network, arrays = self._network, read_arrays(checkpoint)[0]
        model_from(arrays, lambda: network.model)
        state = network.initial | values_of(network.variables)
        state |= {name: arrays[name] for name in network.random_names if name in arrays}
        # A new program, since the check's traces hold the vocabularies from before the checkpoint.
        program = Program(network, self._variant.on(self.verdict.path))
        places = Places(program, [Member(network, self._settings | {"optimizer": "sgd"})])
        results, seen = places.validate(places.pack([state]), self._batches)[1][0]
        return results | Scorer(self._data).scores(network.measures.scores, seen)

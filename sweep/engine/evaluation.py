"""Scoring the model in a checkpoint on a part of its study's data."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep.engine.backends.chosen import backend
from sweep.engine.classes import Scorer
from sweep.engine.options import settings_of
from sweep.engine.places import Member, Places
from sweep.engine.program import Program, Variant
from sweep.engine.recipe import Recipe
from sweep.engine.saving import model_from
from sweep.engine.variables import values_of
from sweep.errors import SweepError
from sweep.store.weights import read_arrays


def evaluate(checkpoint: Path, recipe: Recipe, part: str = "test") -> dict[str, float]:
    """Validation's metrics for the model in `checkpoint`, on this `part` of the data."""
    network, examples = recipe.network(), getattr(recipe.data, part)
    if examples is None:
        raise SweepError("The data has no test part. Return one from load(), under `test`.")
    arrays = read_arrays(checkpoint)[0]
    model_from(arrays, lambda: network.model)
    state = network.initial | values_of(network.variables)
    state |= {name: arrays[name] for name in network.random_names if name in arrays}
    settings = settings_of(recipe.params, recipe.builder.own)
    size = network.stateful_batch_size or settings["batch_size"]

    def on(path: Any) -> dict[str, float]:
        variant = Variant((settings["optimizer"],), l2=bool(settings["l2"])).on(path)
        places = Places(Program(network, variant), [Member(network, settings)])
        batches = backend.batches_of(backend.to_device(examples), size)
        results, seen = places.validate(places.pack([state]), batches)[1][0]
        return results | Scorer(recipe.data).scores(network.measures.scores, seen)

    if not network.runs_eagerly:
        with suppress(Exception):  # it may be one that cannot be traced
            return on("plain")
    return on("eager")

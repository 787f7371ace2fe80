"""Getting a trained model out of a study. Nothing here writes inside the study."""

from functools import partial
from pathlib import Path
from typing import Any

import keras

from sweep.engine.architecture import GROUP
from sweep.engine.exporting import write_model
from sweep.engine.probing import made_up_inputs
from sweep.engine.recipe import Recipe
from sweep.engine.saving import described_or_rebuilt, model_from, notes_in
from sweep.engine.unchecked import unchecked_model_from
from sweep.engine.variables import NATIVE
from sweep.store.weights import WEIGHTS, read_arrays


def load_model(checkpoint: Path, recipe: Recipe) -> keras.Model:
    """The model in the folder `checkpoint`. Only if Keras could not describe the network is it
    built again from `recipe`.
    """
    groups = [read_arrays(checkpoint, group)[0] for group in (WEIGHTS, NATIVE, GROUP)]
    arrays = {name: array for group in groups for name, array in group.items()}
    spec = recipe.run.spec
    rebuild = (lambda: recipe.network().model) if spec.model else None
    if not notes_in(arrays):
        return unchecked_model_from(arrays, rebuild, bool(spec.init_from))
    load = partial(model_from, arrays)
    return described_or_rebuilt(load, rebuild and partial(load, rebuild))


def export_model(checkpoint: Path, recipe: Recipe, path: Path) -> dict[str, Any]:
    """Writes the model in `checkpoint` to the `.keras` file `path`, if it then loads rightly.
    Returns the other arguments that `keras.models.load_model` needs.
    """
    model, notes = load_model(checkpoint, recipe), notes_in(read_arrays(checkpoint, GROUP)[0])
    return write_model(model, made_up_inputs(model, notes.get("inputs")), path)

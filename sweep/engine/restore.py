"""Getting a trained model out of a study. Nothing here writes inside the study."""

from pathlib import Path

import keras

from sweep.engine.architecture import GROUP, own_code
from sweep.engine.recipe import Recipe
from sweep.engine.saving import model_from
from sweep.engine.variables import NATIVE
from sweep.errors import SweepError
from sweep.store.files import replacing
from sweep.store.weights import WEIGHTS, read_arrays


def load_model(checkpoint: Path, recipe: Recipe) -> keras.Model:
    """The model in the folder `checkpoint`. Only if Keras could not describe the network is it
    built again from `recipe`.
    """
    arrays = {
        k: v for g in (WEIGHTS, NATIVE, GROUP) for k, v in read_arrays(checkpoint, g)[0].items()
    }
    try:
        return model_from(arrays)
    except SweepError as problem:
        if recipe.run.spec.model is None:
            raise SweepError(f"{problem} Build it yourself, and give it weights().") from None
        try:
            return model_from(arrays, lambda: recipe.network().model)
        except SweepError as error:
            raise SweepError(f"{problem} So `build` must run again. {error}") from None


def export_model(checkpoint: Path, recipe: Recipe, path: Path) -> list[str]:
    """Writes the model in `checkpoint` to the `.keras` file `path`. Returns the names of the user's
    own classes and functions in it.
    """
    model = load_model(checkpoint, recipe)
    model.compiled = False  # its losses would have to be importable wherever it is loaded
    try:
        with replacing(path) as aside:
            model.save(aside)
    except (NotImplementedError, TypeError) as error:
        raise SweepError(
            f"Keras cannot write this network to a file: {' '.join(str(error).split())[:200]} "
            "Give its layers a get_config, or use model() from Python."
        ) from None
    return list(own_code(model))

"""What a trial trained: its weights, its Keras model and its figures on the test set."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sweep.engine.backends.importing import import_for_reading
from sweep.errors import InputError, SweepError
from sweep.store.files import explaining_write
from sweep.store.lookup import Epoch, find_checkpoint
from sweep.store.paths import StudyPaths, display_path
from sweep.store.state import State, TrialState
from sweep.store.weights import FILE, read_weights

if TYPE_CHECKING:
    from sweep.engine.recipe import Recipe


class Weights(dict[str, np.ndarray]):
    """Arrays in layer order, under names such as `dense/kernel`, as they were after `epoch`."""

    epoch: int

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in self.items())
        return f"<Weights of epoch {self.epoch}: {shapes}>"


class SavedNetwork:
    """The Keras network in a trial's checkpoint of `epoch`: a number, "best" or "latest"."""

    def __init__(self, paths: StudyPaths, state: State, trial: TrialState, epoch: Epoch) -> None:
        self._paths, self._state, self._trial = paths, state, trial
        self._checkpoint = find_checkpoint(paths, trial, epoch)
        self.epoch = self._checkpoint.epoch
        if not (self._checkpoint.path / FILE).exists():
            raise SweepError(
                f"Trial {trial.number}'s checkpoint has its trainer's own files, not a Keras "
                f"network's. Load them from {display_path(self._checkpoint.path)}."
            )

    def weights(self) -> Weights:
        """The network's arrays, read without TensorFlow."""
        weights = Weights(read_weights(self._checkpoint.path))
        weights.epoch = self.epoch
        return weights

    def import_keras(self) -> None:
        """Imports Keras on the study's backend, unless the user has chosen one."""
        import_for_reading(self._state.spec)

    def model(self) -> Any:
        """The network as a keras.Model."""
        self.import_keras()
        from sweep.engine.restore import load_model

        model = load_model(self._checkpoint.path, self._recipe())
        model.epoch = self.epoch
        return model

    def evaluate(self) -> dict[str, float]:
        """The network's metrics on the test part of the study's data."""
        if self._state.spec.model is None:
            raise SweepError(
                "Only a `model` study knows its test data. Evaluate this trial's model() yourself."
            )
        self.import_keras()
        from sweep.engine.evaluation import Evaluation

        recipe = self._recipe()
        return Evaluation(recipe, recipe.network(), "test").metrics(self._checkpoint.path)

    def export(self, path: Path) -> tuple[list[Path], dict[str, Any]]:
        """Writes the network to `path`, a .keras file, and a table's preparation beside it.

        Returns the files written, and the other arguments that `keras.models.load_model` needs.
        """
        if path.suffix != ".keras":
            raise InputError(f"A model's file must end in .keras, as in {path.stem}.keras.")
        self.import_keras()
        from sweep.engine.restore import export_model

        with explaining_write(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            arguments, files = export_model(self._checkpoint.path, self._recipe(), path), [path]
            owner = self._paths.trial(self._trial.name) if self._trial.folds else self._paths
            if (preparation := owner.preparation).exists():
                files.append(shutil.copyfile(preparation, path.with_suffix(".preparation.json")))
        return files, arguments

    def _recipe(self) -> "Recipe":
        from sweep.engine.recipe import Recipe

        return Recipe.of(self._paths, self._state, self._trial)

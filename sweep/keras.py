"""For `function` trainers that use Keras. docs/own-code.md shows each of these."""

import os
import warnings
from pathlib import Path
from typing import Any

from sweep.integrations.keras.fitting import fit
from sweep.integrations.keras.hyperparameters import hyperparameters
from sweep.integrations.keras.state import architecture_of, restore_model, save_model

__all__ = ["fit", "hyperparameters", "restore", "save"]


def save(model: Any, folder: str | os.PathLike[str]) -> None:
    """Writes the model's layers, weights, random state and optimizers into a checkpoint's folder.

    A trial's `weights()` and `model()` read what this wrote.
    """
    save_model(model, Path(folder), architecture_of(model, None, warnings.warn))


def restore(model: Any, folder: str | os.PathLike[str]) -> None:
    """Loads what `save` wrote, the learning rate included, into a model built in the same way."""
    restore_model(model, Path(folder))

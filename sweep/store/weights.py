"""What a Keras trainer keeps in a checkpoint: one safetensors file, readable without TensorFlow.

An array's name starts with its group: `weights/`, `optimizer/`, `random/` and so on. The file's
metadata holds the notes, as JSON.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

FILE = "state.safetensors"
WEIGHTS = "weights/"

Arrays = dict[str, np.ndarray]


def write_arrays(
    folder: Path, arrays: Mapping[str, np.ndarray], notes: Mapping[str, Any] | None = None
) -> None:
    """Writes the named arrays to one file in `folder`, with `notes` that JSON can hold."""
    # The format sorts arrays by size and name, so their order is kept beside them.
    metadata = {"sweep": json.dumps({"order": list(arrays), "notes": notes or {}})}
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # Not save_file, which reports a full disk as something other than an OSError.
    (folder / FILE).write_bytes(safetensors.numpy.save(packed, metadata))


def read_arrays(folder: Path, group: str = "") -> tuple[Arrays, dict[str, Any]]:
    """The arrays whose names start with `group`, in the order of writing, and the notes."""
    with safetensors.safe_open(folder / FILE, "np") as file:
        metadata = json.loads(file.metadata()["sweep"])
        names = [name for name in metadata["order"] if name.startswith(group)]
        return {name: file.get_tensor(name) for name in names}, metadata["notes"]


def read_weights(folder: Path) -> Arrays:
    """The network's own arrays in layer order, under names such as `dense/kernel`."""
    arrays, _ = read_arrays(folder, WEIGHTS)
    return {name.removeprefix(WEIGHTS): array for name, array in arrays.items()}

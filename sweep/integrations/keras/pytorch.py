"""The state of a Keras model on PyTorch that Keras has no variables for: the buffers of PyTorch's
own modules, its own optimizers, and its random generators.
"""

import io
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np
import torch

from sweep.engine.variables import attributes_of
from sweep.internals.keras import layers_of
from sweep.store.weights import Arrays

_STATE = "pytorch/state"


def pack_state(model: keras.Model) -> Arrays:
    """That state, as arrays for a checkpoint."""
    state = {
        "buffers": list(model.buffers()),
        "optimizers": {
            name: each.state_dict()["state"] for name, each in _optimizers(model).items()
        },
        "cpu": torch.get_rng_state(),
        "gpus": [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [],
    }
    torch.save(state, content := io.BytesIO())
    return {_STATE: np.frombuffer(content.getvalue(), np.uint8)}


def restore_state(model: keras.Model, arrays: Arrays) -> None:
    """Loads what `pack_state` put in `arrays`, unless they are from another backend."""
    if _STATE not in arrays:
        return
    state = torch.load(io.BytesIO(arrays[_STATE].tobytes()), "cpu", weights_only=True)
    for buffer, saved in zip(model.buffers(), state["buffers"], strict=True):
        buffer.copy_(saved)
    for name, optimizer in _optimizers(model).items():
        if name in state["optimizers"]:
            # Only what it has learned. Its settings are this attempt's, which PBT may have changed.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizers"][name]})
    torch.set_rng_state(state["cpu"])
    if state["gpus"] and torch.cuda.is_available():
        torch.cuda.set_rng_state(state["gpus"][0])


def buffer_values(model: keras.Model) -> list[bytes]:
    """The values of the buffers, such as the statistics of a `torch.nn.BatchNorm1d`."""
    return [keras.ops.convert_to_numpy(buffer).tobytes() for buffer in model.buffers()]


def keeping_generators() -> AbstractContextManager[Any]:
    """What the block draws from PyTorch's generators is undone."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    return torch.random.fork_rng(gpus)


def _optimizers(model: keras.Model) -> dict[str, Any]:
    return {
        f"{index}/{path}/{type(optimizer).__name__}": optimizer
        for index, layer in enumerate(layers_of(model))
        for path, optimizer in attributes_of(layer, torch.optim.Optimizer)
    }

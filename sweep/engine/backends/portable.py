"""`native` for the backends whose models hold nothing that Keras does not know of."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

VARIABLE = GENERATOR = ()  # as classes for isinstance, these match nothing
as_array = keras.ops.convert_to_numpy


def as_tensor(value: Any) -> Any:
    return keras.ops.convert_to_tensor(value) if isinstance(value, np.ndarray) else value


def own_seeds(seed: int) -> AbstractContextManager[None]:
    return nullcontext()


def reduce_native(value: Any) -> None:
    return None


def run_as_graph(function: Callable[[], Any]) -> Any:
    return function()

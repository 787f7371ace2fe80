"""Work done once, before the workers are forked: importing TensorFlow, reading the data."""

import gc
import importlib
import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from sweep.trainers.base import Setup
from sweep.trainers.data import Data, is_preloadable, load_data

# Keras and TensorFlow import these whenever they are installed. That is a third of their import
# time, and serves only audio folders and the scikit-learn wrappers.
_DEFERRED = ("scipy", "sklearn", "pandas")

_preloaded: list[tuple[Setup, Data]] = []


def preload(setup: Setup) -> None:
    with ThreadPoolExecutor(1) as background:
        # A fault goes unreported here, since a worker meets it too.
        with suppress(Exception):
            if is_preloadable(setup.spec.data or {}, setup.base):
                background.submit(lambda: _preloaded.append((setup, data_for(setup))))
        import_tensorflow()


def data_for(setup: Setup) -> Data:
    """Preloaded data is never written to, so forked workers share its one copy."""
    for loaded_for, data in _preloaded:
        if (loaded_for.spec.data, loaded_for.base) == (setup.spec.data, setup.base):
            return data
    return load_data(setup.spec.data or {}, setup.base, setup.spec.seed)


def import_tensorflow() -> None:
    """Imports TensorFlow and Keras, quickly. Every feature of both still works afterwards."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() == "x86_64":  # TensorFlow leaves it off on AMD's processors
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _without_collection(), _hidden(_DEFERRED):
        importlib.import_module("tensorflow")
        _load_on_demand(importlib.import_module("keras"))


@contextmanager
def _without_collection() -> Iterator[None]:
    """Modules live for ever, so searching them for garbage only takes time and unshares pages."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def _hidden(packages: tuple[str, ...]) -> Iterator[None]:
    absent = [name for name in packages if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(absent))  # importing a None raises ImportError
    try:
        yield
    finally:
        for name in absent:
            del modules[name]


def _load_on_demand(keras: Any) -> None:
    """Mends the two parts of Keras that took the hidden packages to be missing."""
    from keras.src.utils import audio_dataset_utils
    from keras.src.utils.module_utils import LazyModule

    audio_dataset_utils.signal = LazyModule("scipy.signal", required_attr="resample")
    audio_dataset_utils.wavfile = LazyModule("scipy.io.wavfile", required_attr="read")

    for name in [n for n in sys.modules if n.startswith(("keras.wrappers", "keras.src.wrappers"))]:
        del sys.modules[name]

    def wrappers(name: str) -> Any:
        if name != "wrappers":
            raise AttributeError(f"module 'keras' has no attribute {name!r}")
        return importlib.import_module("keras.wrappers")

    for package in filter(None, (keras, sys.modules.get("keras._tf_keras.keras"))):
        vars(package).pop("wrappers", None)
        vars(package)["__getattr__"] = wrappers

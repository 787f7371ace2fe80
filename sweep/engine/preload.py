"""Work done once, before the workers are forked: importing TensorFlow, reading the data."""

import gc
import importlib
import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from sweep.data.loaders import import_loader, is_preloadable
from sweep.data.loading import Data, load_data
from sweep.extras import require_tensorflow
from sweep.worker.setup import Setup

_preloaded: list[tuple[Setup, Data]] = []


def preload(setup: Setup) -> None:
    with ThreadPoolExecutor(1) as background:
        # A fault goes unreported here, since a worker meets it too.
        with suppress(Exception):
            if is_preloadable(source := setup.spec.data or {}):
                import_loader(source, setup.base, setup.spec.seed)  # two threads must not import
                background.submit(lambda: _preloaded.append((setup, data_for(setup))))
        import_tensorflow()


def data_for(setup: Setup) -> Data:
    """Preloaded data is never written to, so forked workers share its one copy."""
    for loaded_for, data in _preloaded:
        if (loaded_for.spec.data, loaded_for.base) == (setup.spec.data, setup.base):
            return data
    return load_data(setup.spec.data or {}, setup.base, setup.spec.seed)


def import_tensorflow() -> None:
    """Imports TensorFlow, and Keras on top of it, with the settings that the engine needs."""
    if "tensorflow" in sys.modules:
        return
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() == "x86_64":  # TensorFlow leaves it off on AMD's processors
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _without_collection():
        importlib.import_module("tensorflow")
        importlib.import_module("keras")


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

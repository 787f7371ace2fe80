"""Work done once, before the workers are forked: importing TensorFlow, reading the data."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sweep.data.loaders import import_loader, is_preloadable
from sweep.data.loading import Data, load_data
from sweep.engine.backends.tensorflow.importing import import_tensorflow
from sweep.worker.setup import Setup

_preloaded: list[tuple[Setup, Data]] = []


def preload(setup: Setup) -> None:
    """Imports TensorFlow, and meanwhile reads the study's data where that is safe before a fork."""
    with ThreadPoolExecutor(1) as background:
        # A fault goes unreported here, since a worker meets it too.
        with suppress(Exception):
            if is_preloadable(source := setup.spec.data or {}):
                import_loader(source, setup.base, setup.spec.seed)  # two threads must not import
                background.submit(lambda: _preloaded.append((setup, data_for(setup))))
        import_tensorflow()


def data_for(setup: Setup) -> Data:
    """The study's data. Nothing writes to preloaded data, so forked workers share one copy."""
    for loaded_for, data in _preloaded:
        if (loaded_for.spec.data, loaded_for.base) == (setup.spec.data, setup.base):
            return data
    return load_data(setup.spec.data or {}, setup.base, setup.spec.seed)

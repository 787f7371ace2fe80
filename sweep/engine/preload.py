"""Work done once, before the workers are forked: importing the backend, reading the data."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sweep.data.loaders import import_loader, is_preloadable
from sweep.data.loading import Data, load_data
from sweep.engine.backends.importing import import_backend
from sweep.worker.setup import Setup

_preloaded: list[tuple[Setup, Data]] = []


def preload(setup: Setup) -> None:
    """Imports the backend, and meanwhile reads the data where that is safe before a fork."""
    with ThreadPoolExecutor(1) as background:
        # A fault goes unreported here, since a worker meets it too.
        with suppress(Exception):
            if is_preloadable(source := setup.spec.data or {}):
                import_loader(source, setup.base, setup.spec.seed)  # two threads must not import
                background.submit(lambda: _preloaded.append((setup, data_for(setup))))
        import_backend(setup.spec.backend, is_exact=setup.spec.stack == 1)


def data_for(setup: Setup) -> Data:
    """The study's data. Nothing writes to preloaded data, so forked workers share one copy."""
    for loaded_for, data in _preloaded:
        if (loaded_for.spec.data, loaded_for.base) == (setup.spec.data, setup.base):
            return data
    return load_data(setup.spec.data or {}, setup.base, setup.spec.seed)

"""Work done once, before the workers are forked: importing the backend, reading the data."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sweep.data.folds import Fold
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


def data_for(setup: Setup, fold: int = 0) -> Data:
    """The study's data, or that of its `fold`. Forked workers share what was preloaded."""
    spec = setup.spec
    for before, data in () if fold else _preloaded:
        if (before.spec.data, before.spec.folds, before.base) == (
            spec.data,
            spec.folds,
            setup.base,
        ):
            return data
    return load_data(
        spec.data or {}, setup.base, spec.seed, Fold(fold, spec.folds) if spec.folds else None
    )

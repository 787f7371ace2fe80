"""Work done once, before the workers are forked: importing the backend, reading the data."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sweep.data.folds import Fold
from sweep.data.loaders import import_loader, is_image_folder, is_preloadable
from sweep.data.loading import Data, load_data
from sweep.engine.backends.importing import import_for_training
from sweep.worker.setup import Setup

_preloaded: list[tuple[Any, Data]] = []  # each with the arguments that loaded it


def preload(setup: Setup) -> None:
    """Imports the backend, and meanwhile reads the data where that is safe before a fork.

    A fault in the data goes unreported here, since a worker meets it too.
    """
    spec, source = setup.spec, setup.spec.data or {}
    with ThreadPoolExecutor(1) as background:
        with suppress(Exception):
            if is_preloadable(source):
                import_loader(source, setup.base, spec.seed)  # two threads must not import
                background.submit(lambda: _preloaded.append((_arguments(setup), data_for(setup))))
        import_for_training(spec)
    # Only the loader runs, which keeps its images: making a stream of them would start TensorFlow.
    if is_image_folder(source, setup.base) and not spec.folds:
        with suppress(Exception):
            import_loader(source, setup.base, spec.seed)()


def data_for(setup: Setup, fold: int = 0) -> Data:
    """The study's data, or that of its `fold`. Forked workers share what was preloaded."""
    arguments = _arguments(setup, fold)
    kept = [data for before, data in _preloaded if before == arguments]
    return kept[0] if kept else load_data(*arguments)


def _arguments(setup: Setup, fold: int = 0) -> tuple[Any, ...]:
    spec = setup.spec
    return spec.data or {}, setup.base, spec.seed, Fold(fold, spec.folds) if spec.folds else None

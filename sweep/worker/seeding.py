"""Starting each trial from the same random state, in whichever libraries its trainer uses."""

import copy
import importlib.util
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Keras comes first, since it seeds some of the others again.
_SEEDERS: dict[str, Callable[[Any, int], Any]] = {
    "keras": lambda keras, seed: keras.utils.set_random_seed(seed),
    "tensorflow": lambda tensorflow, seed: tensorflow.random.set_seed(seed),
    "torch": lambda torch, seed: torch.manual_seed(seed),
    "numpy.random": lambda numpy_random, seed: numpy_random.seed(seed),
}


class Seeder:
    """Made once the trainer is imported. It imports no library itself."""

    def __init__(self) -> None:
        keras = _keras_internals()
        self._names = copy.copy(keras.name_counts()) if keras else None

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        # Or Keras would call the second trial's AUC `auc_1`, and its first layer `dense_2`.
        if keras := _keras_internals():
            keras.set_name_counts(copy.copy(self._names))
        _seed(_loaded(), seed)
        random.seed(seed)
        sys.meta_path.insert(0, finder := _SeedOnImport(seed))
        try:
            yield
        finally:
            sys.meta_path.remove(finder)


def _keras_internals() -> ModuleType | None:
    return importlib.import_module("sweep.internals.keras") if "keras" in _loaded() else None


def _loaded() -> list[str]:
    return [name for name in _SEEDERS if sys.modules.get(name)]


def _seed(names: list[str], seed: int) -> None:
    for name in names:
        _SEEDERS[name](sys.modules[name], seed)


class _SeedOnImport:
    """Makes the trial that first imports a library draw the numbers that a later one would."""

    def __init__(self, seed: int) -> None:
        self._seed, self._is_finding, self._is_importing = seed, False, False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # These libraries import each other, and are seeded together once all are whole.
        if name not in _SEEDERS or self._is_finding or self._is_importing:
            return None
        self._is_finding = True
        try:
            found = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if found and found.loader:
            vars(found.loader)["exec_module"] = self._seeding(found.loader.exec_module, name)
        return found

    def _seeding(self, execute: Callable[[ModuleType], None], name: str) -> Callable[..., None]:
        def exec_module(module: ModuleType) -> None:
            before = [other for other in _loaded() if other != name]
            numpy_random = sys.modules["numpy.random"] if "numpy.random" in before else None
            python_state, numpy_state = random.getstate(), numpy_random and numpy_random.get_state()
            self._is_importing = True
            try:
                execute(module)
                _seed([other for other in _loaded() if other not in before], self._seed)
            finally:
                self._is_importing = False
            random.setstate(python_state)
            if numpy_random:
                numpy_random.set_state(numpy_state)

        return exec_module

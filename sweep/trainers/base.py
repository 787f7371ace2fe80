"""What every trainer is given, and what it must offer."""

import ast
import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from sweep.errors import RefusedError
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.paths import StudyPaths
from sweep.trainers.describe import fingerprint_code, fingerprint_file

if TYPE_CHECKING:
    from sweep.trainers.trial import Trial


@dataclass(frozen=True)
class Setup:
    spec: Spec
    base: Path  # the sweep file's folder
    paths: StudyPaths
    code: dict[Path, bytes] | None = None  # the user's Python files as the run found them
    watched: dict[Path, str] | None = None  # fingerprints of files that are read again later
    function: bytes | None = None  # a pickled function that was given as an object
    gpus: int = 0  # how many each worker on this machine was given

    def check_unchanged(self) -> None:
        for path, fingerprint in (self.watched or {}).items():
            if not (path.exists() and self._is_same(path, fingerprint)):
                raise RefusedError(
                    f"{path} changed during the run, which stopped rather than mix two versions. "
                    "Put it back, or run again with --accept-changes or --fresh."
                )

    def _is_same(self, path: Path, fingerprint: str) -> bool:
        if fingerprint_file(path) == fingerprint:
            return True
        try:
            versions = ((self.code or {})[path], path.read_bytes())
            return len({fingerprint_code(ast.parse(source)) for source in versions}) == 1
        except (KeyError, SyntaxError):
            return False


class Trainer(ABC):
    """Made once in each worker from a Setup. Raises InputError then, if it cannot work."""

    gpu_warning: str | None = None  # why it trains on the CPU, though its worker has a GPU

    def width(self, params: Params) -> int:
        """How many trials like this one to train together."""
        return 1

    @abstractmethod
    def train(self, trials: "list[Trial]") -> None:
        """Trains until every trial is `stopping`, or to the trainer's own end."""


class Crash(Exception):
    """A trainer's own process died. Unlike other errors, this earns a retry."""


def trainer_module(spec: Spec) -> ModuleType:
    """`model`, `function` or `command`. Each is light to import and has three functions.

    describe(file) -> Description    in the coordinator, without running the user's code
    preload(setup)                   once, before the workers are forked
    create(setup) -> Trainer         in each worker
    """
    return importlib.import_module(f"sweep.trainers.{spec.kind}")

"""The three kinds of trainer: `model`, `function` and `command`.

Each is a module that is light to import, and has the functions of `TrainerModule`.
"""

import importlib
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sweep.spec.file import SweepFile
    from sweep.spec.schema import Spec
    from sweep.usercode.description import Description
    from sweep.worker.setup import Setup
    from sweep.worker.trainer import Trainer


class TrainerModule(Protocol):
    """One kind of trainer. Each function runs in another process."""

    def describe(self, file: "SweepFile") -> "Description":
        """In the coordinator: checks the trainer and finds its files, without running them."""

    def preload(self, setup: "Setup") -> None:
        """In the fork server: imports, once, what every worker will need."""

    def create(self, setup: "Setup") -> "Trainer":
        """In each worker: loads the user's code."""


def trainer_module(spec: "Spec") -> TrainerModule:
    """The module of the kind of trainer that `spec` names."""
    return importlib.import_module(f"sweep.trainers.{spec.kind}")


def __getattr__(name: str) -> Any:
    # On first use, since it imports pandas.
    if name == "tables":
        return importlib.import_module("sweep.trainers.tables")
    raise AttributeError(f"module 'sweep.trainers' has no attribute {name!r}")

"""What a worker needs from a trainer. sweep/trainers has the three kinds."""

from abc import ABC, abstractmethod

from sweep.spec.space import Params
from sweep.worker.trial import Trial


class Trainer(ABC):
    """Trains trials. Each worker makes one, which raises InputError then if it cannot work."""

    mixes_stacks = False  # whether `train` takes trials of any shapes and seeds together
    gpu_warning: str | None = None  # why it trains on the CPU, though its worker has a GPU
    notes: tuple[str, ...] = ()  # what the user should know, which `check` and `run` print once

    def width(self, params: Params) -> int:
        """How many trials with the shape of this configuration to train as one stack."""
        return 1

    @abstractmethod
    def train(self, trials: list[Trial]) -> None:
        """Trains until every trial is `stopping`, or to the trainer's own end."""


class Crash(Exception):
    """A trainer's own process died. Unlike other errors, this earns a retry."""

    def __init__(self, message: str, out_of_memory: bool = False) -> None:
        super().__init__(message)
        self.out_of_memory = out_of_memory

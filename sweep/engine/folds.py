"""The `model` trainer under `folds`: one `ModelTrainer` for each fold, since each has its data."""

import math

from sweep.data.arrays import leaves
from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.engine.trainer import ModelTrainer
from sweep.spec.space import Params
from sweep.store.paths import TrialPaths
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer
from sweep.worker.trial import Trial

_MOST_BYTES = 2**31  # of the folds' examples that a worker keeps. Beyond it, it loads them again


class FoldTrainer(Trainer):
    """Trains each assignment, whose trials are all of one fold, on that fold's data."""

    def __init__(self, setup: Setup) -> None:
        first = self._latest = ModelTrainer(setup, 0)
        self.mixes_stacks, self.gpu_warning = first.mixes_stacks, first.gpu_warning
        self.notes, self._setup, self._kept = first.notes, setup, {0: first}
        self._keeps_all = _bytes(first.data) * (setup.spec.folds or 1) <= _MOST_BYTES
        if not setup.runs:  # `check` shows what became of the columns
            first.save_preparation(setup.paths.preparation)

    def width(self, params: Params) -> int:
        return self._latest.width(params)

    def train(self, trials: list[Trial]) -> None:
        [fold] = {trial.fold or 0 for trial in trials}
        if fold not in self._kept:
            if not self._keeps_all:
                self._kept.clear()
            self._kept[fold] = ModelTrainer(self._setup, fold)
        self._latest = self._kept[fold]
        for trial in trials:
            self._latest.save_preparation(TrialPaths(trial.dir).preparation)
        self._latest.train(trials)


def _bytes(data: Data) -> float:
    parts = [part for part in (data.train, data.validation, data.test) if part is not None]
    if any(map(is_stream, parts)):
        return math.inf
    return sum(array.nbytes for part in parts for side in part for array in leaves(side))

"""What XGBoost and LightGBM share: a round is an epoch, and a model holds all earlier ones."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweep.worker.trial import Trial

_RESULTS = "rounds.pickle"

# One round's evaluation: each entry starts with a data set's name, a metric's name and its value.
Results = list[tuple[Any, ...]]


class Rounds:
    """Reports a booster's rounds to its trial. `results` covers earlier attempts too, so that
    callbacks such as early stopping can be brought up to date.

    `write(folder, rounds)` saves the model as it was after that many rounds.
    """

    def __init__(self, trial: Trial, write: Callable[[Path, int], None]) -> None:
        self._trial, self._write = trial, write
        self._pickled: list[bytes] = []  # each round once, since every checkpoint holds them all
        if trial.checkpoint:
            self._pickled = pickle.loads((trial.checkpoint / _RESULTS).read_bytes())
        self.results: list[Results] = list(map(pickle.loads, self._pickled))
        self.resumed_at = len(self.results)

    def save_sparingly(self) -> None:
        """Spares the save at each new best, for a booster whose rounds never alter earlier ones."""
        self._trial.save_sparingly(self._save_at)

    def report(self, results: Results, last: bool) -> bool:
        """Reports the round that has just ended, and says whether to stop."""
        self.results.append(results)
        metrics = {f"{result[0]}-{result[1]}": result[2] for result in results}
        self._trial.report(metrics, self._save, last=last)
        return self._trial.stopping

    def end(self) -> None:
        """Saves the latest round, for training that ends with no further report."""
        self._trial.save_now(self._save)

    def _save(self, folder: Path) -> None:
        self._save_at(folder, len(self.results))

    def _save_at(self, folder: Path, rounds: int) -> None:
        self._write(folder, rounds)
        self._pickled += map(pickle.dumps, self.results[len(self._pickled) : rounds])
        (folder / _RESULTS).write_bytes(pickle.dumps(self._pickled[:rounds]))

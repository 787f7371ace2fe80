"""One trial of a loaded study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sweep.errors import InputError, SweepError
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState

if TYPE_CHECKING:
    import pandas as pd

    from sweep.results.trained import Weights

Epoch = int | Literal["best", "latest"]


class TrialResult:
    def __init__(self, study: StudyPaths, state: State, trial: TrialState) -> None:
        self.study_paths, self.state, self.record = study, state, trial
        self.paths = study.trial(trial.name)
        self.number, self.seed, self.dir = trial.number, trial.seed, self.paths.root
        self.params = dict(trial.params if trial.point is None else trial.point)
        self.status, self.error = trial.status, trial.error
        self.score, self.best_epoch, self.epochs = state.score(trial), trial.best_epoch, trial.epoch
        self.metrics = {} if trial.scored is None else trial.history.row(trial.scored)

    @property
    def history(self) -> "pd.DataFrame":
        from sweep.results.tables import history_table

        return history_table(self.state, [self.record]).to_pandas()

    @property
    def checkpoint(self) -> Path:
        """The folder that was saved at the scored epoch."""
        return self.find_checkpoint().path

    def weights(self, epoch: Epoch = "best") -> "Weights":
        """The network's NumPy arrays by layer. Their `.epoch` says when they were saved."""
        from sweep.results.trained import Trained

        return Trained(self, epoch).weights()

    def model(self, epoch: Epoch = "best") -> Any:
        """A keras.Model, ready to predict. Its `.epoch` says when it was saved."""
        from sweep.results.trained import Trained

        return Trained(self, epoch).model()

    def find_checkpoint(self, epoch: Epoch = "best") -> Checkpoint:
        """The verified checkpoint of that epoch, or an error that says why there is none."""
        if not (isinstance(epoch, int) or epoch in ("best", "latest")):
            raise InputError(f"An epoch is a number, best or latest, got {epoch!r}.")
        kept = {c.epoch: c for c in list_checkpoints(self.paths) if not c.step}
        if not kept:
            raise SweepError(f"Trial {self.number} has no checkpoint: {self._why_no_checkpoint()}.")
        wanted = {"best": self.best_epoch or max(kept), "latest": max(kept)}.get(str(epoch), epoch)
        others = ", ".join(str(other) for other in kept if other != wanted) or "none"
        if wanted not in kept:
            raise SweepError(
                f"Trial {self.number}'s checkpoint of epoch {wanted} was not kept. "
                f"The epochs that were: {others}."
            )
        checkpoint = kept[int(wanted)]
        if not checkpoint.is_intact():
            raise SweepError(
                f"Trial {self.number}'s checkpoint of epoch {wanted} is damaged, or a run has just "
                f"replaced it. Other epochs: {others}."
            )
        return checkpoint

    def _why_no_checkpoint(self) -> str:
        if self.record.dropped:
            return "checkpoints.top removed it"
        if self.record.saved:
            return f"{self.paths.checkpoints} is missing or empty"
        return "its trainer saved none" if self.epochs else "it has not finished an epoch"

    def __repr__(self) -> str:
        return f"<Trial {self.number} {self.status}: score {self.score}, {self.params}>"

"""One trial of a loaded study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.store.checkpoints import Checkpoint
from sweep.store.lookup import Epoch, find_checkpoint
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState

if TYPE_CHECKING:
    import pandas as pd

    from sweep.results.trained import Trained, Weights


class TrialResult:
    def __init__(self, study: StudyPaths, state: State, trial: TrialState) -> None:
        self.study_paths, self.state, self.record = study, state, trial
        self.paths = study.trial(trial.name)
        self.number, self.seed, self.dir = trial.number, trial.seed, self.paths.root
        self.params = dict(trial.params if trial.configuration is None else trial.configuration)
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
        return self.trained(epoch).weights()

    def model(self, epoch: Epoch = "best") -> Any:
        """A keras.Model, ready to predict. Its `.epoch` says when it was saved."""
        return self.trained(epoch).model()

    def trained(self, epoch: Epoch = "best") -> "Trained":
        """The Keras network that this trial saved at that epoch."""
        from sweep.results.trained import Trained

        return Trained(self.study_paths, self.state, self.record, epoch)

    def find_checkpoint(self, epoch: Epoch = "best") -> Checkpoint:
        """The verified checkpoint of that epoch, or an error that says why there is none."""
        return find_checkpoint(self.study_paths, self.record, epoch)

    def __repr__(self) -> str:
        return f"<Trial {self.number} {self.status}: score {self.score}, {self.params}>"

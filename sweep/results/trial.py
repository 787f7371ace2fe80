"""One trial of a loaded study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.store.checkpoints import Checkpoint
from sweep.store.lookup import Epoch, find_checkpoint, model_folder
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState

if TYPE_CHECKING:
    import pandas as pd

    from sweep.results.network import SavedNetwork, Weights


class TrialResult:
    """One trial of a loaded study, as `study.best`, `study.top` and `study[7]` give it.

        trial = sweep.load("runs/net").best
        print(trial.number, trial.score, trial.params)
        predictions = trial.model().predict(x)

    Attributes:
        number, seed, dir: The trial's number from 0, its seed and its folder.
        fold: Its fold from 0, or None.
        params: Its active parameters.
        user_attrs: What its function gave to `set_user_attr`.
        status, error: How it stands, as in the results, and why it failed if it did.
        score, best_epoch: Its value of the objective and the epoch that gave it, or None.
        metrics: Every metric of that epoch.
        epochs: How many epochs it has trained.
    """

    def __init__(self, study: StudyPaths, state: State, trial: TrialState) -> None:
        self.study_paths, self.state, self.record = study, state, trial
        self.paths = study.trial(trial.name)
        self.number, self.seed, self.dir = trial.number, trial.seed, self.paths.root
        self.params = dict(trial.params if trial.configuration is None else trial.configuration)
        self.user_attrs = dict(trial.user_attrs or {})
        self.status, self.error, self.fold = trial.status, trial.error, trial.fold
        self.score, self.best_epoch, self.epochs = state.score(trial), trial.best_epoch, trial.epoch
        self.metrics = {} if trial.scored is None else trial.history.row(trial.scored)
        self.metrics |= trial.shown.returned or {}

    @property
    def history(self) -> "pd.DataFrame":
        """This trial's rows of the study's history, one for each epoch."""
        from sweep.results.tables import history_table

        return history_table(self.state, [self.record]).to_pandas()

    @property
    def checkpoint(self) -> Path:
        """The folder that was saved at the scored epoch."""
        return model_folder(self.study_paths, self.record)

    def weights(self, epoch: Epoch = "best") -> "Weights":
        """The network's NumPy arrays in layer order. Their `.epoch` says when they were saved.

            kernel = trial.weights()["dense/kernel"]

        Args:
            epoch: Which checkpoint to read: "best", "latest" or an epoch's number.
        """
        return self.trained(epoch).weights()

    def model(self, epoch: Epoch = "best") -> Any:
        """The network as a keras.Model, ready to predict. Its `.epoch` says when it was saved.

            predictions = trial.model("latest").predict(x)

        Args:
            epoch: Which checkpoint to read: "best", "latest" or an epoch's number.
        """
        return self.trained(epoch).model()

    def trained(self, epoch: Epoch = "best") -> "SavedNetwork":
        """The Keras network that this trial saved at that epoch."""
        from sweep.results.network import SavedNetwork

        return SavedNetwork(self.study_paths, self.state, self.record, epoch)

    def find_checkpoint(self, epoch: Epoch = "best") -> Checkpoint:
        """The verified checkpoint of that epoch, or an error that says why there is none."""
        return find_checkpoint(self.study_paths, self.record, epoch)

    def __repr__(self) -> str:
        return f"<Trial {self.number} {self.status}: score {self.score}, {self.params}>"

"""Shows the study's state to Optuna's samplers and pruners, as an Optuna storage."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from sweep.internals.optuna import stored_trials
from sweep.spec.schema import Spec


class Mirror(optuna.storages.InMemoryStorage):
    """A storage whose owner edits Optuna's trials directly, in the list `records`.

    Optuna's own methods cannot reopen or withdraw a trial. When Optuna writes to a record, it puts
    a copy in its place, so keep a record's number and not the record.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.name = f"seed-{spec.seed}"  # Hyperband draws its brackets from the name
        directions = [StudyDirection[objective.direction.upper()] for objective in spec.objectives]
        self.study_id = self.create_new_study(directions, self.name)
        self.records: list[FrozenTrial] = stored_trials(self, self.study_id)
        self._shown: list[FrozenTrial] | None = None

    def study(self, sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
        """A new Study on this storage. An old one would have cached the records that it saw."""
        return optuna.Study(self.name, self, sampler or optuna.samplers.RandomSampler())

    def add(self) -> FrozenTrial:
        """Adds a running record with no parameters, and returns it."""
        return self.get_trial(self.create_new_trial(self.study_id))

    @contextmanager
    def showing(self, records: list[FrozenTrial]) -> Iterator[None]:
        """Within this block, Optuna finds only `records` when it lists the trials."""
        self._shown = records
        try:
            yield
        finally:
            self._shown = None

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        if self._shown is None:
            return super().get_all_trials(study_id, deepcopy, states)
        return [record for record in self._shown if states is None or record.state in states]

"""Shows the study's state to Optuna's samplers and pruners.

Optuna's storages cannot reopen or withdraw a trial. This one is only a list of records that its
owner keeps up to date, behind the public storage methods that samplers and pruners call.
"""

import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from sweep.spec.schema import Spec


class Mirror(optuna.storages.InMemoryStorage):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.records: list[FrozenTrial] = []
        self._written: dict[str, Any] = {}
        self._name = f"seed-{spec.seed}"  # Hyperband draws its brackets from the name
        directions = [StudyDirection[objective.direction.upper()] for objective in spec.objectives]
        self.study_id = self.create_new_study(directions, self._name)

    def study(self, sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
        """A new Study each time, since one caches the trials that it has seen."""
        return optuna.Study(self._name, self, sampler or optuna.samplers.RandomSampler())

    def add(self) -> FrozenTrial:
        record = optuna.trial.create_trial(state=TrialState.RUNNING)
        record.number = record._trial_id = len(self.records)
        self.records.append(record)
        return record

    @contextmanager
    def consulting(self, record: FrozenTrial) -> Iterator[None]:
        """Wraps a question about `record`. Optuna must not see its own writes until the end."""
        with warnings.catch_warnings(action="ignore"):
            yield
        record.system_attrs.update(self._written)
        self._written.clear()

    @contextmanager
    def showing(self, records: list[FrozenTrial]) -> Iterator[None]:
        """Hides all other records for a moment."""
        everyone, self.records = self.records, records
        try:
            yield
        finally:
            self.records = everyone

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [record for record in self.records if states is None or record.state in states]

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._written[key] = value

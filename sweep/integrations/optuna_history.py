"""Reads the finished trials of an Optuna study, for `import-optuna`."""

from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from sweep.errors import InputError
from sweep.integrations.optuna import open_storage, quiet_optuna
from sweep.protocol import ImportEvent, Status
from sweep.spec.credentials import redact
from sweep.spec.domains import Domain, Range
from sweep.spec.drawing import place_of
from sweep.spec.names import digest
from sweep.spec.schema import Spec
from sweep.spec.suggested import domain_from

_STATUSES: dict[OptunaState, Status] = {
    OptunaState.COMPLETE: "complete",
    OptunaState.PRUNED: "pruned",
    OptunaState.FAIL: "failed",
}


def read_history(url: str, name: str | None, spec: Spec) -> list[ImportEvent]:
    """The study called `name`, or the only one, whose values are the objectives of `spec`."""
    with quiet_optuna():
        storage = _open(url)
        names = optuna.get_all_study_names(storage)
        if name not in names and (name is not None or len(names) != 1):
            has = f"has {', '.join(names)}. Choose one with --study" if names else "has no study"
            raise InputError(f"{redact(url)} {has}.")
        study = optuna.load_study(study_name=name or names[0], storage=storage)
        trials = study.get_trials(deepcopy=False, states=tuple(_STATUSES))
    directions = [direction.name.lower() for direction in study.directions]
    if directions != [objective.direction for objective in spec.as_written]:
        raise InputError(
            f"Optuna's study is to {', '.join(directions)}, but the sweep file is to "
            f"{', '.join(map(str, spec.as_written))}. Give it the same objectives, in that order."
        )
    metrics = [objective.metric for objective in spec.as_written]
    return [_event(study.study_name, trial, metrics) for trial in trials]


def _open(url: str) -> BaseStorage:
    """Opening would create a file that is missing, so that is refused first."""
    is_journal = "://" not in url
    path = url if is_journal else url.partition(":///")[2].partition("?")[0]
    if (is_journal or url.startswith("sqlite")) and not Path(path).is_file():
        raise InputError(f"Cannot open {redact(url)}: there is no such file.")
    if not is_journal:
        return open_storage(url)
    with Path(path).open("rb") as file:
        if file.read(1) != b"{":
            raise InputError(
                f"{url} is not an Optuna journal. For a database, give sqlite:///{url}"
            )
    return JournalStorage(JournalFileBackend(path))


def _event(study: str, trial: FrozenTrial, metrics: list[str]) -> ImportEvent:
    places = {n: place_of(_domain(trial.distributions[n]), v) for n, v in trial.params.items()}
    return ImportEvent(
        event="import",
        source=digest(ascii((study, trial.number, sorted(places.items()), trial.values)).encode()),
        params=trial.params,
        places=places,
        status=_STATUSES[trial.state],
        metrics=dict(zip(metrics, trial.values or (), strict=False)),
    )


def _domain(distribution: Any) -> Domain:
    if isinstance(distribution, CategoricalDistribution):
        return domain_from(list(distribution.choices))
    is_integer = isinstance(distribution, IntDistribution)
    return Range(
        distribution.low, distribution.high, is_integer, distribution.log, distribution.step
    )

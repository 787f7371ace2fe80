"""A copy of a study for Optuna's tools. Trials keep their numbers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from sweep.errors import InputError, SweepError
from sweep.search.samplers.encoding import SpaceEncoding
from sweep.spec.credentials import redact
from sweep.spec.objective import Objective
from sweep.store.paths import trial_folder
from sweep.store.state import State, TrialState

_STATES = {
    "pending": OptunaState.WAITING,
    "interrupted": OptunaState.WAITING,
    "running": OptunaState.RUNNING,
    "complete": OptunaState.COMPLETE,
    "paused": OptunaState.PRUNED,
    "pruned": OptunaState.PRUNED,
    "diverged": OptunaState.FAIL,
    "failed": OptunaState.FAIL,
}
_ORIGIN = "sweep_origin"


def create_trial(encoding: SpaceEncoding, params: dict[str, Any], **fields: Any) -> FrozenTrial:
    """An Optuna trial with these `fields`, of those `params` that lie in the encoded space."""
    inside = {}
    for name, each in encoding.items():
        with suppress(LookupError):
            inside[name] = each.encode(each.domain.spelling(params[name]))
    distributions = {name: encoding[name].distribution for name in inside}
    return optuna.trial.create_trial(params=inside, distributions=distributions, **fields)


def to_optuna(state: State, name: str, storage: str | BaseStorage | None = None) -> optuna.Study:
    """Copies the study to `storage`, a URL or an open storage, or else to memory, under `name`.

    An earlier copy of this same study is replaced. Nothing else in the storage is touched.
    """
    encoding = SpaceEncoding(state.spec.space.outline)
    with quiet_optuna():
        trials = [_frozen(state, trial, encoding) for trial in state.trials]
        opened = open_storage(storage) if isinstance(storage, str) else storage
        if opened is not None:
            _remove_earlier_copy(state, name, opened)
        study = create_study(state.spec.objectives, name, opened)
        study.set_user_attr(_ORIGIN, state.runs[0].time)
        study.add_trials(trials)
    return study


def create_study(
    objectives: list[Objective], name: str | None = None, storage: BaseStorage | None = None
) -> optuna.Study:
    """An empty Optuna study with these objectives, in `storage` or else in memory."""
    directions = [objective.direction for objective in objectives]
    study = optuna.create_study(storage=storage, study_name=name, directions=directions)
    study.set_metric_names([objective.metric for objective in objectives])
    return study


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Silences Optuna's log and warnings within the block."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _frozen(state: State, trial: TrialState, encoding: SpaceEncoding) -> FrozenTrial:
    spec, status = state.spec, _STATES[trial.status]
    values = [trial.value(objective.metric) for objective in spec.objectives]
    can_win = trial.current and None not in values and state.is_feasible(trial)
    if status == OptunaState.COMPLETE and not can_win:
        status = OptunaState.PRUNED  # so that it cannot be Optuna's best, as it is not ours
    curve = trial.history.finite(spec.objective.metric) if len(values) == 1 else ()
    params = trial.configuration or trial.params
    facts = {"status": trial.status, "dir": trial_folder(trial.name), "seed": trial.seed}
    facts |= {"params": params, "error": trial.error, "parent": trial.parent, "fold": trial.fold}
    frozen = create_trial(
        encoding,
        params,
        state=status,
        values=values if status.is_finished() and None not in values else None,
        intermediate_values={trial.history.epochs[index]: value for index, value in curve},
        user_attrs={key: value for key, value in facts.items() if value is not None},
    )
    if status.is_finished() and trial.finished_at:
        frozen.datetime_complete = datetime.fromtimestamp(trial.finished_at)
        frozen.datetime_start = datetime.fromtimestamp(trial.finished_at - trial.seconds)
    return frozen


def open_storage(url: str) -> BaseStorage:
    """The Optuna storage at `url`, or an error that shows no password."""
    from sqlalchemy.exc import ArgumentError, SQLAlchemyError

    try:
        return optuna.storages.get_storage(url)
    except (ArgumentError, ValueError):
        raise InputError(
            f"{redact(url)} is not a storage URL. Try sqlite:///optuna.db, or "
            "postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    except (ImportError, SQLAlchemyError, RuntimeError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise SweepError(redact(f"Cannot open {url}: {cause}")) from None


def _remove_earlier_copy(state: State, name: str, storage: BaseStorage) -> None:
    if name not in optuna.get_all_study_names(storage):
        return
    earlier = optuna.load_study(study_name=name, storage=storage)
    trials = earlier.get_trials(deepcopy=False)
    # A waiting trial that Optuna went on to train is the user's work too.
    is_ours = earlier.user_attrs.get(_ORIGIN) == state.runs[0].time and all(
        trial.state in (_STATES.get(trial.user_attrs.get("status", "")), OptunaState.PRUNED)
        and "dir" in trial.user_attrs
        for trial in trials
    )
    if not is_ours:
        raise InputError(
            f"That storage has a study named {name} with other trials than this one's, and it was "
            "left untouched. Use another storage, or `sweep export --optuna URL --name NAME`."
        )
    optuna.delete_study(study_name=name, storage=storage)

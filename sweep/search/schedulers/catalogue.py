"""The schedulers by name, and the combinations that cannot work."""

from sweep.errors import InputError, suggest
from sweep.search.schedulers.asha import Asha
from sweep.search.schedulers.base import Scheduler
from sweep.search.schedulers.pbt import Pbt
from sweep.search.schedulers.pruners import PRUNERS, Pruning
from sweep.spec.schema import Spec
from sweep.store.state import State

SCHEDULERS: dict[str, type[Scheduler]] = {"asha": Asha, "pbt": Pbt} | dict.fromkeys(
    PRUNERS, Pruning
)


def scheduler_of(spec: Spec) -> type[Scheduler]:
    """The class of the scheduler that `spec` names, whose attributes say how it behaves."""
    name = spec.scheduler_name
    if name is not None and name not in SCHEDULERS:
        raise InputError(f"unknown scheduler. {suggest(name, SCHEDULERS)}", ("scheduler",))
    return Scheduler if name is None else SCHEDULERS[name]


def create_scheduler(state: State, mutable: frozenset[str] | None) -> Scheduler:
    """The study's scheduler. `mutable` is as for `Scheduler`."""
    kind = scheduler_of(state.spec)
    _check_objectives(state.spec)
    return kind(state, mutable)


def _check_objectives(spec: Spec) -> None:
    if len(spec.objectives) == 1:
        return
    several = f"there are several objectives ({', '.join(o.metric for o in spec.objectives)})"
    if spec.scheduler:
        raise InputError(
            f"{spec.scheduler_name} ranks trials by one number, but {several}. Keep one objective, "
            "or remove the scheduler.",
            ("scheduler",),
        )
    if spec.sampler_name == "cmaes":
        raise InputError(f"cmaes follows one number, but {several}. Use nsga2.", ("sampler",))
    if spec.stop.target is not None:
        raise InputError(
            f"a target is one number, but {several}. Keep one objective, or remove the target.",
            ("stop", "target"),
        )

"""The schedulers by name, and the combinations that cannot work."""

from sweep.errors import InputError, suggest
from sweep.search.asha import Asha
from sweep.search.pbt import Pbt
from sweep.search.pruners import PRUNERS, Pruning
from sweep.search.scheduler import Scheduler
from sweep.spec.schema import Spec
from sweep.store.state import State

SCHEDULERS: dict[str, type[Scheduler]] = {"asha": Asha, "pbt": Pbt} | dict.fromkeys(
    PRUNERS, Pruning
)


def create_scheduler(state: State, mutable: frozenset[str] | None) -> Scheduler:
    name = state.spec.scheduler_name
    if name is not None and name not in SCHEDULERS:
        raise InputError(f"unknown scheduler. {suggest(name, SCHEDULERS)}", ("scheduler",))
    _check_objectives(state.spec)
    return (Scheduler if name is None else SCHEDULERS[name])(state, mutable)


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

"""How much training a study holds for each shape of trial, which is what repays a trace."""

import math

from sweep.engine.options import MAY_DIFFER_IN_STACK
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Space


def trials_per_shape(spec: Spec) -> float:
    """The mean number of configurations of one shape, which are those that could share a stack."""
    shared = {
        n: p for n, p in spec.space.outline.parameters.items() if n not in MAY_DIFFER_IN_STACK
    }
    for name, p in shared.items():
        shared[name] = Parameter(name, p.domain, {k: v for k, v in p.when.items() if k in shared})
    return spec.configurations / Space(shared).size


def epochs_per_trial(spec: Spec) -> float:
    """The mean epochs of a trial. A scheduler that stops trials leaves about one for each rung."""
    budget = spec.epochs or 1
    return 1 + math.log(budget, 3) if scheduler_of(spec).shortens_trials else budget

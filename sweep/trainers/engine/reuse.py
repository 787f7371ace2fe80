"""How much training a study holds for each shape of trial, which is what repays a trace."""

import math

from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Space
from sweep.trainers.engine.options import PER_MEMBER


def trials_of_a_shape(spec: Spec) -> float:
    """Trials have one shape if they could share a stack."""
    shared = {n: p for n, p in spec.space.parameters.items() if n not in PER_MEMBER}
    shapes = Space(
        {
            name: Parameter(name, p.domain, {k: v for k, v in p.when.items() if k in shared})
            for name, p in shared.items()
        }
    )
    return spec.sets / shapes.size


def epochs_of_a_trial(spec: Spec) -> float:
    """On average. A scheduler that stops trials leaves them about one epoch for each rung."""
    budget = spec.epochs or 1
    return budget if spec.scheduler_name in (None, "pbt") else 1 + math.log(budget, 3)

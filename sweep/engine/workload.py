"""How much training a study holds for each shape of trial, which is what repays a trace."""

import math

from sweep.engine.options import MAY_DIFFER_IN_STACK
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Space

# Tracing a stack costs about as much as this many small steps, and an epoch's upkeep as that many.
_TRACE_STEPS, _EPOCH_STEPS = 8000, 30
# `stack: 1` promises the same bits after a budget is raised, so its choices cannot depend on one.
_EXACT_EPOCHS = 50


class Workload:
    """The training that `spec` asks for.

    Attributes:
        epochs_on_one_program: How many epochs a worker can expect to train on one compiled program.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec, budget = spec, spec.epochs or 1
        is_shortened = scheduler_of(spec).shortens_trials
        # A scheduler that stops trials leaves about one epoch for each rung.
        epochs, trials = (
            1 + math.log(budget, 3) if is_shortened else budget,
            _trials_per_shape(spec),
        )
        # The later rungs' stacks are too narrow to save much.
        self._epochs_in_stacks = trials * epochs / (2 if is_shortened else 1)
        self.epochs_on_one_program = (
            _EXACT_EPOCHS if spec.stack == 1 else max(trials / 2, 1) * epochs
        )

    def repays_stacking(self, steps: float) -> bool:
        """Whether enough epochs of so many `steps` have each shape for a stack's extra trace."""
        return self._epochs_in_stacks * (steps + _EPOCH_STEPS) >= _TRACE_STEPS


def _trials_per_shape(spec: Spec) -> float:
    """The mean number of configurations of one shape, which are those that could share a stack."""
    shared = {
        n: p for n, p in spec.space.outline.parameters.items() if n not in MAY_DIFFER_IN_STACK
    }
    for name, p in shared.items():
        shared[name] = Parameter(name, p.domain, {k: v for k, v in p.when.items() if k in shared})
    return spec.configurations / Space(shared).size

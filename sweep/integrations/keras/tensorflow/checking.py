"""Whether the compiled loop takes a step as Keras's own does, tried on the user's first batch."""

import random
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from sweep.internals.keras import output_loss_trackers, pythonify_logs

# A trial step would leave its mark on these, which are not variables.
_IRREVERSIBLE = ("PyFunc", "EagerPyFunc", "Iterator", "LookupTableInsert", "Queue")

Step = Callable[[], Any]  # it returns the logs


class Mismatch(Exception):
    """The compiled loop cannot stand in for Keras's. The message says why."""


def nodes_of(graph: Any) -> list[Any]:
    """The operations in a traced graph, and then those in the functions that it calls."""
    definition = graph.as_graph_def()
    inner = [node for function in definition.library.function for node in function.node_def]
    return [*definition.node, *sorted(inner, key=lambda node: node.op)]


def check_reversible(operations: tuple[str, ...]) -> None:
    """Raises Mismatch if a step of these `operations` cannot be tried and then undone."""
    if kind := next((kind for kind in operations if kind.startswith(_IRREVERSIBLE)), None):
        raise Mismatch(f"its {kind} cannot be tried and then undone")


def compare(ours: Step, theirs: Step, model: keras.Model, variables: list[tf.Variable]) -> None:
    """Takes each step from the same state, and raises Mismatch unless their logs agree, and so do
    the `variables` that they change. It undoes both.
    """
    before = [variable.numpy() for variable in variables]
    generators = random.getstate(), np.random.get_state()

    def tried(step: Step) -> tuple[dict[str, Any], list[Any]]:
        try:
            return pythonify_logs(step()), [variable.numpy() for variable in variables]
        finally:
            for variable, value in zip(variables, before, strict=True):
                variable.assign(value)
            random.setstate(generators[0])
            np.random.set_state(generators[1])

    (logs, after), (expected_logs, expected) = tried(ours), tried(theirs)
    for name in logs.keys() | expected_logs.keys():
        found, wanted = logs.get(name), expected_logs.get(name)
        if found is None or wanted is None or not _is_close(found, wanted):
            raise Mismatch(f"its {name} on the first batch is {found}, and Keras's is {wanted}")
    trained = {id(weight.value) for weight in model.trainable_weights}
    # Keras weighs these by the batch's size only if its trace knows it. The logs have their means.
    sums = {id(v.value) for metric in output_loss_trackers(model) for v in metric.variables}
    error = update = 0.0
    for variable, old, found, wanted in zip(variables, before, after, expected, strict=True):
        if id(variable) in trained:
            # These are judged together, since Adam magnifies the rounding of a gradient near zero.
            error += _distance(found, wanted)
            update += _distance(old, wanted)
        elif id(variable) not in sums and not _is_close(found, wanted):
            raise Mismatch(f"its {variable.name.partition(':')[0]} differs after the first batch")
    if error > 0.05**2 * update:
        raise Mismatch("its weights differ after the first batch")


def _distance(first: Any, second: Any) -> float:
    return float(np.square(np.nan_to_num(first - second), dtype=np.float64).sum())


def _is_close(found: Any, wanted: Any) -> bool:
    found, wanted = np.asarray(found), np.asarray(wanted)
    if "float" not in wanted.dtype.name or found.shape != wanted.shape:
        return np.array_equal(found, wanted)
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.allclose(found, wanted, 0, 1e-3 * scale + 1e-6, equal_nan=True)

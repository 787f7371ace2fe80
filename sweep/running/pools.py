"""Choosing where a run's workers live."""

from collections.abc import Callable
from typing import Any

from sweep.running.resources import Resources
from sweep.running.slots import LocalPool, Pool
from sweep.trainers.base import Setup


def open_pool(
    setup: Setup,
    resources: Resources,
    trials: int,
    client: Any = None,
    say: Callable[[str], None] = print,
) -> Pool:
    """`trials` is how many are left to train, and so the most workers that can be of use."""
    if client is None and setup.spec.cluster is None:
        return LocalPool(setup, resources, min(resources.workers, trials))
    from sweep.running.cluster.pool import ClusterPool

    return ClusterPool(setup, trials, client, say)

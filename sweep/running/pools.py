"""Choosing where a run's workers live."""

import os
import shutil
from collections.abc import Callable
from typing import Any

from sweep.running.resources import Resources
from sweep.running.slots import LocalPool, Pool
from sweep.trainers.base import Setup

_CLUSTER_FOLDER = ".cluster-"


def open_pool(
    setup: Setup, resources: Resources, trials: int, client: Any, say: Callable[[str], None]
) -> Pool:
    """`trials` is how many are left to train, and so the most workers that can be of use."""
    for stale in setup.paths.root.glob(f"{_CLUSTER_FOLDER}*"):  # left by a run that was killed
        shutil.rmtree(stale, ignore_errors=True)
    if client is None and setup.spec.cluster is None:
        return LocalPool(setup, resources, trials)
    from sweep.running.cluster.pool import ClusterPool

    folder = setup.paths.root / f"{_CLUSTER_FOLDER}{os.urandom(6).hex()}"
    return ClusterPool(setup, trials, client, say, folder)

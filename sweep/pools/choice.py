"""Choosing where a run's workers live."""

import os
import shutil
from collections.abc import Callable
from typing import Any

from sweep.pools.base import Pool
from sweep.pools.local.pool import LocalPool
from sweep.pools.resources import Resources
from sweep.worker.setup import Setup

_CLUSTER_FOLDER = ".cluster-"


def open_pool(
    setup: Setup, resources: Resources, trials: int, client: Any, say: Callable[[str], None]
) -> Pool:
    """`trials` is how many are left to train, and so the most workers that can be of use."""
    for stale in setup.paths.root.glob(f"{_CLUSTER_FOLDER}*"):  # left by a run that was killed
        shutil.rmtree(stale, ignore_errors=True)
    if client is None and setup.spec.cluster is None:
        return LocalPool(setup, resources, trials)
    from sweep.pools.dask.pool import ClusterPool

    folder = setup.paths.root / f"{_CLUSTER_FOLDER}{os.urandom(6).hex()}"
    return ClusterPool(setup, trials, client, say, folder)

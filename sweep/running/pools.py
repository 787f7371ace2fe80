"""Choosing where a run's workers live."""

from typing import Any

from sweep.running.resources import Resources
from sweep.running.slots import LocalPool, Pool
from sweep.trainers.base import Setup


def open_pool(setup: Setup, resources: Resources, trials: int, client: Any = None) -> Pool:
    """`trials` is how many are left to train, and so the most workers that can be of use."""
    return LocalPool(setup, resources, min(resources.workers, trials))

"""Optuna's private names. This module does not import Optuna."""

from typing import Any

GENERATION_KEY = "NSGAIISampler:generation"  # the system attribute that NSGA-II gives each trial
CONSTRAINTS_KEY = "constraints"  # a system attribute: numbers that are above 0 where broken
OPTIMIZER_KEY_PART = ":optimizer"  # in the system attributes that hold CMA-ES's pickled state
# Optuna 5.0's GridSampler fails after an enqueued trial that lacks these system attributes.
OUTSIDE_THE_GRID: dict[str, Any] = {"grid_id": None, "search_space": {}}


def stored_trials(storage: Any, study_id: int) -> list[Any]:
    """The list in which an `InMemoryStorage` keeps a study's trials, by number."""
    return storage._studies[study_id].trials


def reseed(sampler: Any, seed: int) -> None:
    """Makes a `RandomSampler` draw as a new one would, for a tenth of the cost of making one."""
    sampler._rng.rng.seed(seed)

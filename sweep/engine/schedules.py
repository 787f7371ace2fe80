"""Learning-rate schedules. None looks at the budget, so more epochs only continue a trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def learning_rates(settings: Mapping[str, Any], epochs: np.ndarray) -> np.ndarray:
    """The rate that a trial's `settings` give after each of `epochs`, which need not be whole."""
    first, final = settings["lr"], settings["final_lr"]
    periods = epochs / settings["decay_epochs"]
    match settings["schedule"]:
        case "staircase":
            return first * settings["decay_rate"] ** np.floor(periods + 1e-9)
        case "half_life":
            return final + (first - final) * 0.5**periods
        case "cosine":
            return final + (first - final) * (1 + np.cos(np.pi * np.minimum(periods, 1))) / 2
    return np.full(len(epochs), first, float)


def rates_of(stack: list[dict[str, Any]], epoch: int, steps: int | None) -> np.ndarray:
    """The rates of the epoch after `epoch` whole ones, as steps x trials, for trials with these
    settings. There is one row if no rate changes within the epoch, or its `steps` are unknown.
    """
    if not steps or all(settings["schedule"] == "constant" for settings in stack):
        steps = 1
    epochs = epoch + np.arange(steps) / steps
    return np.stack([learning_rates(settings, epochs) for settings in stack], axis=1)

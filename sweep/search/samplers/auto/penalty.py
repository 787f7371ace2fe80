"""Turns `require` into lower scores, for a model that knows only scores."""

import numpy as np
from optuna.trial import TrialState

from sweep.search.samplers.auto.table import Rows


def penalized(ended: Rows) -> Rows:
    """`ended`, with lower merits for each complete trial that breaks a constraint.

    It scores below the best that breaks none, and lower the further it is from that. So scores
    fall away on both sides of the boundary, where the best allowed result often lies.
    """
    is_complete = ended["state"] == TrialState.COMPLETE
    is_broken = is_complete & (ended["excess"] > 0)
    if not is_broken.any():
        return ended
    allowed, broken = ended["merit"][is_complete & ~is_broken], ended[is_broken]
    ceiling = allowed.max() if len(allowed) else 0
    gaps = ceiling - allowed[allowed < ceiling]
    unit = np.median(gaps) if len(gaps) else abs(ceiling) or 1
    usual = min(np.median(broken["excess"]), 1e300)
    merits = np.minimum(broken["merit"], ceiling) if len(allowed) else 0
    merits = merits - unit * (0.5 + np.minimum(broken["excess"] / usual, 10))
    ended = ended.copy()
    ended["first_merit"][is_broken] += merits - broken["merit"]
    ended["merit"][is_broken] = merits
    return ended

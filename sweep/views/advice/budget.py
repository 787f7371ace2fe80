"""When the leaders deserve more epochs, or more seeds."""

import math
from statistics import fmean

from sweep.results.leaders import Leader
from sweep.spec.objective import Objective
from sweep.store.state import TrialState
from sweep.views.advice.base import Advice
from sweep.views.text import number

_LEADERS_EXAMINED = 5
_WORTHWHILE = 0.02  # of a trial's whole gain, made in its last quarter


def more_epochs(ranked: list[Leader]) -> Advice | None:
    """Advises more epochs if most of the best trials were still improving at their end."""
    spec = ranked[0].spec
    # An Optuna objective has a loop of its own, which `epochs` does not lengthen.
    if spec.epochs is None or (ranked[0].trial.suggested and not ranked[0].trial.saved):
        return None
    best = (leader.trial for leader in ranked[:_LEADERS_EXAMINED])
    trials = [trial for trial in best if trial.status == "complete"]
    out_of_epochs = [trial for trial in trials if trial.epoch == spec.epochs and not trial.early]
    improving = [trial for trial in out_of_epochs if _is_improving(trial, spec.objective)]
    if 2 * len(improving) <= len(trials):
        return None
    share = "The" if len(improving) == len(trials) else f"{len(improving)} of the"
    subject = f"{share} {len(trials)} best trials were" if trials[1:] else "The best trial was"
    how = "trials go on from their checkpoints"
    if not any(trial.saved for trial in improving):
        how = "trials start again, since they have no checkpoints"
    return Advice(
        "epochs",
        f"{subject} still improving at the last epoch, {spec.epochs}.",
        f"Train for longer; {how}:",
        f"epochs: {2 * spec.epochs}",
    )


def more_seeds(ranked: list[Leader]) -> Advice | None:
    """Advises more repeats if the best two configurations differ by less than their seeds do."""
    pair = [leader for leader in ranked[:2] if leader.spread is not None]
    if len(pair) < 2 or pair[0].spec.folds:  # more seeds would not narrow a spread between folds
        return None
    gap = abs(pair[0].score - pair[1].score)
    spread = math.hypot(*(leader.spread or 0 for leader in pair)) / math.sqrt(2)
    if gap >= spread:
        return None
    return Advice(
        "seeds",
        f"The two leaders differ by {number(gap)}, less than their seeds do (std {spread:.2g}).",
        "Add seeds to tell them apart; only the new ones train:",
        f"repeats: {2 * max(len(leader.repeats) for leader in pair)}",
    )


def _is_improving(trial: TrialState, objective: Objective) -> bool:
    curve = [objective.merit(value) for _, value in trial.history.finite(objective.metric)]
    if len(curve) < 3:
        return False
    quarter, tenth = max(len(curve) // 4, 1), max(len(curve) // 10, 1)
    peaks_last = max(curve[-tenth:]) > max(curve[:-tenth])
    # Means, since one noisy epoch is no trend.
    late_gain = fmean(curve[-quarter:]) - fmean(curve[-2 * quarter : -quarter])
    return peaks_last and late_gain > _WORTHWHILE * (max(curve) - curve[0])

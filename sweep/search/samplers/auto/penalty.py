"""Turns `require` into lower scores, for a model that knows only scores."""

import copy
from statistics import median

from optuna.trial import FrozenTrial, TrialState


def penalized(trials: list[FrozenTrial], sign: int) -> list[FrozenTrial]:
    """`trials`, with a copy of each that breaks a constraint. `sign` is 1 if the study maximizes.

    A copy scores below the best that breaks none, and lower the further it is from that. So scores
    fall away on both sides of the boundary, where the best allowed result often lies.
    """
    scored = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    merits = {trial.number: sign * trial.values[0] for trial in scored}
    excess = {t.number: sum(max(each, 0) for each in t.constraints.values()) for t in scored}
    if not (broken := [each for each in excess.values() if each]):
        return trials
    allowed = [merit for number, merit in merits.items() if not excess[number]]
    ceiling, usual = max(allowed, default=0), min(median(broken), 1e300)
    unit = median([ceiling - merit for merit in allowed if merit < ceiling] or [abs(ceiling) or 1])

    def lowered(trial: FrozenTrial) -> FrozenTrial:
        merit = min(merits[trial.number], ceiling) if allowed else 0
        merit -= unit * (0.5 + min(excess[trial.number] / usual, 10))
        change, trial = sign * merit - trial.values[0], copy.copy(trial)
        trial.values = [sign * merit]
        trial.intermediate_values = {e: v + change for e, v in trial.intermediate_values.items()}
        return trial

    return [lowered(trial) if excess.get(trial.number) else trial for trial in trials]

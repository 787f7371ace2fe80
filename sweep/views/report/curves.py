"""Every trial's learning curves, packed so that ten thousand trials stay small."""

import base64
import math
import re
from typing import Any

import numpy as np

from sweep.store.state import State, TrialState
from sweep.views.text import one_line

_MOST_METRICS = 12
_MOST_POINTS, _FEWEST_POINTS = 200, 10  # of one curve
_SHARED_POINTS = 500_000  # among all the curves, except those of the favoured trials
_HELD_OUT = {"val", "valid", "validation", "eval", "test", "dev"}
_SIDES = {*_HELD_OUT, "train", "training", "epoch", "0"}  # as in train_loss_epoch and valid_0-l2


def curve_data(state: State, favoured: set[int]) -> dict[str, Any]:
    """The curves of every trial. Long ones are thinned, least of all those of `favoured` trials.

    A trial's `values` are floats in base64, metric after metric, with NaN for a gap. Its `schedule`
    is a place in `epochs`, since most trials report the same ones.
    """
    if all(len(trial.history) < 2 for trial in state.trials):
        return {"metrics": []}
    names = state.metric_names()
    objectives = [name for name in state.spec.objective_names if name in names]
    partners = filter(None, (partner(name, names) for name in objectives))
    metrics = list(dict.fromkeys([*objectives, *partners, *names]))[:_MOST_METRICS]
    share = _SHARED_POINTS // (len(state.trials) * max(len(metrics), 1))
    share = min(max(share, _FEWEST_POINTS), _MOST_POINTS)
    schedules: dict[tuple[int, ...], int] = {}
    places, values, thinned = [], [], []
    for trial in state.trials:
        history = trial.history
        rows = _rows(trial, metrics, _MOST_POINTS if trial.number in favoured else share)
        epochs = tuple(history.epochs[row] for row in rows)
        places.append(schedules.setdefault(epochs, len(schedules)))
        columns = (history.metrics.get(name) for name in metrics)
        table = [column[row] if column else None for column in columns for row in rows]
        values.append(_packed(table, is_exact=trial.number in favoured))
        if 0 < len(rows) < len(history):
            thinned.append(trial.number)
    return {
        "metrics": list(map(one_line, metrics)),
        "partners": [one_line(partner(name, metrics) or "") for name in metrics],
        "epochs": list(schedules),
        "schedule": places,
        "values": values,
        "thinned": thinned,
        # Their function returned a score that is not the value that it had reported.
        "returned": [t.number for t in state.trials if _is_off_its_curve(state, t)],
    }


def _packed(table: list[float | None], is_exact: bool) -> str:
    """Numbers in base64: of 32 bits each, unless they must be exact or lie beyond that range."""
    needs_64 = is_exact or any(value and not 1e-37 < abs(value) < 1e38 for value in table)
    return base64.b64encode(np.array(table, "<f8" if needs_64 else "<f4").tobytes()).decode()


def _is_off_its_curve(state: State, trial: TrialState) -> bool:
    score = state.score(trial)
    if score is None or trial.scored is None or not trial.shown.returned:
        return False
    return score != trial.history.row(trial.scored).get(state.spec.objective.metric)


def partner(metric: str, names: list[str]) -> str | None:
    """The metric that is first drawn beside this one: `loss` for `val_loss`, and the reverse."""

    def parts(name: str) -> tuple[list[str], bool]:
        words = re.findall(r"[^\W_]+", name.lower())
        return [word for word in words if word not in _SIDES], not _HELD_OUT.isdisjoint(words)

    quantity, is_held_out = parts(metric)
    return next((name for name in names if parts(name) == (quantity, not is_held_out)), None)


def _rows(trial: TrialState, metrics: list[str], most: int) -> list[int]:
    """About `most` rows of the trial's history, with the scored one and the last."""
    history = trial.history
    if trial.source:  # an imported score belongs to no epoch
        return []
    if len(history) <= most:
        return list(range(len(history)))
    rows = {trial.scored or 0, len(history) - 1}
    for name in metrics:  # each by itself, or thinning could skip one that is seldom reported
        having = [
            row for row, value in enumerate(history.metrics.get(name, ())) if value is not None
        ]
        rows.update(having[:: math.ceil(len(having) / most) or 1])
    return sorted(rows)

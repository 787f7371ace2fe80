"""`sweep.xgboost.train`: XGBoost's `train`, for one trial."""

import json
from pathlib import Path
from typing import Any

import xgboost
from xgboost.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
)

from sweep.integrations.frameworks import calls
from sweep.integrations.frameworks.boosting import Results, Rounds
from sweep.worker.trial import Trial

MODEL = "model.ubj"
_DEFAULT_ROUNDS = 10  # xgboost.train's own


def train(
    trial: Trial,
    params: dict[str, Any],
    dtrain: xgboost.DMatrix,
    num_boost_round: int | None = None,
    **kwargs: Any,
) -> xgboost.Booster:
    """`xgboost.train(params, dtrain, ...)`, which also reports, saves, resumes and stops.

    A round is an epoch, so the sweep file's `epochs` replaces `num_boost_round`. Metrics are named
    SET-METRIC, as in `val-logloss`. A checkpoint's `model.ubj` ends at that checkpoint's round.
    """
    calls.begin(trial, "sweep.xgboost.train")
    rounds = calls.budget(trial, "num_boost_round", num_boost_round) or _DEFAULT_ROUNDS
    callbacks = list(kwargs.pop("callbacks", None) or [])
    if period := kwargs.pop("verbose_eval", True):
        callbacks.append(EvaluationMonitor(period=int(period)))
    if patience := kwargs.pop("early_stopping_rounds", None):
        callbacks.append(EarlyStopping(rounds=patience, maximize=kwargs.get("maximize")))
    evals_result = kwargs.pop("evals_result", None)
    if trial.checkpoint:
        kwargs["xgb_model"] = trial.checkpoint / MODEL

    reporter = _Reporter(trial, callbacks)
    left = 0 if trial.stopping else rounds - trial.epoch
    booster = xgboost.train(
        params, dtrain, left, callbacks=[reporter], verbose_eval=False, **kwargs
    )
    if evals_result is not None:
        evals_result.update(reporter.history)
    return booster


class _Reporter(TrainingCallback):
    """Runs the user's `callbacks` as an unbroken run would, and then reports the round."""

    def __init__(self, trial: Trial, callbacks: list[TrainingCallback]) -> None:
        super().__init__()
        self._callbacks = callbacks
        self._rounds = Rounds(trial, self._write)
        self.history: dict[str, dict[str, list[Any]]] = {}

    def before_training(self, model: xgboost.Booster) -> xgboost.Booster:
        for callback in self._callbacks:
            model = callback.before_training(model)
            if isinstance(callback, EarlyStopping):
                callback.starting_round -= self._rounds.resumed_at
        self._booster = model
        if _only_adds_trees(model):
            self._rounds.save_sparingly()
        # The state of these two follows from the rounds so far. Others may have side effects.
        replayed = [
            callback
            for callback in self._callbacks
            if isinstance(callback, EarlyStopping | LearningRateScheduler)
        ]
        for index, results in enumerate(self._rounds.results):
            self._add_to_history(results)
            for callback in replayed:
                callback.after_iteration(model, index, self.history)
        return model

    def before_iteration(self, model: xgboost.Booster, epoch: int, evals_log: Any) -> bool:
        index = self._rounds.resumed_at + epoch
        return any(each.before_iteration(model, index, self.history) for each in self._callbacks)

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: Any) -> bool:
        index = self._rounds.resumed_at + epoch
        results = [
            (data, metric, values[-1])
            for data, metrics in evals_log.items()
            for metric, values in metrics.items()
        ]
        self._add_to_history(results)
        stop = any(each.after_iteration(model, index, self.history) for each in self._callbacks)
        return self._rounds.report(results, last=stop)

    def after_training(self, model: xgboost.Booster) -> xgboost.Booster:
        self._rounds.end()
        for callback in self._callbacks:
            model = callback.after_training(model)
        return model

    def _add_to_history(self, results: Results) -> None:
        for data, metric, value in results:
            self.history.setdefault(data, {}).setdefault(metric, []).append(value)

    def _write(self, folder: Path, rounds: int) -> None:
        booster = self._booster
        if later := len(self._rounds.results) - rounds:
            booster = booster[: booster.num_boosted_rounds() - later]
        # Not save_model, whose error for a full disk does not say that it is one.
        (folder / MODEL).write_bytes(booster.save_raw("ubj"))


def _only_adds_trees(booster: xgboost.Booster) -> bool:
    """False for dart, which weighs earlier trees anew, and for a linear model."""
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    dart = config.get("dart_train_param", {})  # in newer releases, a gbtree may drop trees too
    drops_trees = any(float(dart.get(name, 0)) for name in ("rate_drop", "one_drop"))
    return config["name"] == "gbtree" and not drops_trees

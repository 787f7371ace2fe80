"""`sweep.lightgbm.train`: LightGBM's `train`, for one trial."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
from lightgbm.callback import CallbackEnv, EarlyStopException

from sweep.integrations.frameworks import calls
from sweep.integrations.frameworks.boosting import Rounds
from sweep.integrations.frameworks.lightgbm_data import Copies
from sweep.worker.trial import Trial

MODEL = "model.txt"
_DEFAULT_ROUNDS = 100  # lightgbm.train's own

# The names that LightGBM accepts for each of these parameters, the main one first.
_ROUNDS = (
    *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round"),
    *("num_rounds", "nrounds", "num_boost_round", "n_estimators", "max_iter"),
)
_PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_BOOSTING = ("boosting", "boosting_type", "boost")

# The callbacks whose state follows from the rounds so far. Others may have side effects.
_RECORDERS = (type(lightgbm.early_stopping(1)), type(lightgbm.record_evaluation({})))
_ResetParameter = type(lightgbm.reset_parameter())


def train(
    trial: Trial,
    params: dict[str, Any],
    train_set: lightgbm.Dataset,
    num_boost_round: int | None = None,
    valid_sets: list[lightgbm.Dataset] | lightgbm.Dataset | None = None,
    valid_names: list[str] | str | None = None,
    **kwargs: Any,
) -> lightgbm.Booster:
    """`lightgbm.train(params, train_set, ...)`, which also reports, saves, resumes and stops.

    A round is an epoch, so the sweep file's `epochs` replaces `num_boost_round`. Metrics are named
    SET-METRIC, as in `valid_0-l2`. A checkpoint's `model.txt` ends at that checkpoint's round.
    """
    calls.begin(trial, "sweep.lightgbm.train")
    params, keeps_training_booster = dict(params), kwargs.pop("keep_training_booster", False)
    own_rounds = _take(params, _ROUNDS) or num_boost_round
    rounds = calls.budget(trial, "num_boost_round", own_rounds) or _DEFAULT_ROUNDS
    callbacks = [*(kwargs.pop("callbacks", None) or []), *_take_early_stopping(params)]
    valid_sets = [valid_sets] if isinstance(valid_sets, lightgbm.Dataset) else valid_sets or []
    valid_names = [valid_names] if isinstance(valid_names, str) else valid_names

    reporter = _Reporter(trial, params, callbacks, rounds)
    if trial.checkpoint and (trial.stopping or trial.epoch >= rounds or _boosting(params) != "rf"):
        booster = lightgbm.Booster(model_file=trial.checkpoint / MODEL)
        if valid_names and train_set in valid_sets:
            booster.set_train_data_name(valid_names[valid_sets.index(train_set)])
        reporter.replay(booster)
        if trial.stopping or trial.epoch >= rounds:
            return booster
        copies = Copies(adds_init_score=kwargs.get("init_model") is None)
        kwargs["init_model"], rounds = booster, rounds - trial.epoch
    else:
        # LightGBM cannot add to a random forest, so a resumed one grows its first trees again.
        copies = Copies(adds_init_score=False)
    booster = lightgbm.train(
        params,
        copies.of(train_set),
        rounds,
        [copies.of(dataset) for dataset in valid_sets],
        valid_names,
        callbacks=[reporter.before_round, reporter],
        keep_training_booster=True,
        **kwargs,
    )
    if not keeps_training_booster:
        # As LightGBM does, but it would turn the whole model into text a second time.
        is_saved = (booster.best_iteration or booster.current_iteration()) == reporter.saved_size
        folder = trial.checkpoint if is_saved else None
        text = (folder / MODEL).read_text("utf-8") if folder else booster.model_to_string()
        booster.model_from_string(text).free_dataset()
    return booster


class _Reporter:
    """Runs the user's `callbacks` as an unbroken run of `length` rounds would, and then reports."""

    def __init__(
        self, trial: Trial, params: dict[str, Any], callbacks: list[Any], length: int
    ) -> None:
        self._params, self._length = params, length
        self._rounds = Rounds(trial, self._write)
        self._replayed = 0
        self.saved_size: int | None = None  # of the model in this attempt's latest checkpoint
        self._sizes: dict[int, int] = {}  # the model's, by round: one with no split adds no tree
        if _boosting(params) != "dart":  # which weighs earlier trees anew
            self._rounds.save_sparingly()
        callbacks = sorted(callbacks, key=lambda callback: getattr(callback, "order", -1))
        self._before = [each for each in callbacks if getattr(each, "before_iteration", False)]
        self._after = [each for each in callbacks if each not in self._before]
        self.before_round = partial(self._run, self._before)
        vars(self.before_round)["before_iteration"] = True  # how LightGBM tells the two kinds apart

    def replay(self, booster: lightgbm.Booster) -> None:
        """Takes the callbacks that keep a record through the rounds of a saved `booster`."""
        self._replayed = self._rounds.resumed_at
        first = booster.current_iteration() - self._replayed
        recorders = [each for each in self._after if isinstance(each, _RECORDERS)]
        best: Any = []
        try:
            for iteration, best in enumerate(self._rounds.results, first):
                end = first + self._length
                for recorder in recorders:
                    recorder(CallbackEnv(booster, self._params, iteration, first, end, best))
        except EarlyStopException as stop:
            booster.best_iteration, best = stop.best_iteration + 1, stop.best_score
        booster.best_score = defaultdict(dict)
        for data, metric, value, *_ in best:
            booster.best_score[data][metric] = value

    def __call__(self, env: Any) -> None:
        done = self._replayed + env.iteration - env.begin_iteration + 1
        self._booster, self._sizes[done] = env.model, env.model.current_iteration()
        stop, last = None, False
        for callback in self._after:
            try:
                self._run([callback], env)
            except EarlyStopException as raised:
                # Early stopping also raises at the end of the budget, which a later run may raise.
                waited = env.iteration - raised.best_iteration
                stop = raised
                last = done < self._length or waited >= getattr(callback, "stopping_rounds", 0)
                break
        if done > self._rounds.resumed_at and self._rounds.report(env.evaluation_result_list, last):
            stop = stop or EarlyStopException(env.iteration, env.evaluation_result_list)
        if done == self._length:
            self._rounds.end()
        if stop:
            raise stop

    def _run(self, callbacks: list[Any], env: CallbackEnv) -> None:
        for callback in callbacks:
            if self._replayed and isinstance(callback, (*_RECORDERS, _ResetParameter)):
                callback(replace(env, begin_iteration=env.begin_iteration - self._replayed))
            else:
                callback(env)

    def _write(self, folder: Path, rounds: int) -> None:
        self.saved_size = self._sizes[rounds]
        self._booster.save_model(folder / MODEL, num_iteration=self.saved_size)


def _take(params: dict[str, Any], names: tuple[str, ...]) -> Any:
    """Removes a parameter from `params` under all of its `names`, and gives its value or None."""
    values = [params.pop(name) for name in names if name in params]
    return values[0] if values else None


def _take_early_stopping(params: dict[str, Any]) -> list[Any]:
    """The callback that LightGBM would make from `params`, where no resume could reach it."""
    patience = _take(params, _PATIENCE)
    if not patience or patience < 0:
        return []
    callback = lightgbm.early_stopping(
        patience,
        first_metric_only=params.get("first_metric_only", False),
        verbose=params.get("verbosity", params.get("verbose", 1)) > 0,
        min_delta=params.get("early_stopping_min_delta", 0.0),
    )
    return [callback]


def _boosting(params: dict[str, Any]) -> str:
    kind = str(_take(dict(params), _BOOSTING)).lower()
    return "rf" if kind == "random_forest" else kind

"""sweep.xgboost.train and sweep.lightgbm.train, against the plain calls."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from frameworks_support import X, Y, best_epoch, checkpoints, trained
from trainers_support import LoneTrial

import sweep

XGB = {"nthread": 1, "max_depth": 4, "eta": 0.3}
LGB = {"num_threads": 1, "verbose": -1, "learning_rate": 0.3, "min_data_in_leaf": 5}
TRAIN, VALID = slice(300), slice(300, None)


def run_xgboost(call, params=None, **options):
    dtrain, dvalid = (xgb.DMatrix(X[rows], Y[rows]) for rows in (TRAIN, VALID))
    evals, log = [(dtrain, "train"), (dvalid, "val")], {}
    booster = call(XGB | (params or {}), dtrain, evals=evals, evals_result=log, **options)
    return booster, log


def run_lightgbm(call, params=None, callbacks=(), offset=None, **options):
    sets, log = [], {}
    for rows in (TRAIN, VALID):
        start = None if offset is None else offset[rows]
        sets.append(lgb.Dataset(X[rows], Y[rows], init_score=start))
    options |= {"valid_sets": sets, "valid_names": ["train", "val"]}
    callbacks = [*callbacks, lgb.record_evaluation(log)]
    return call(LGB | (params or {}), sets[0], callbacks=callbacks, **options), log


def helper(library, run, options, ends):
    """A trainer that calls the helper with `options()`, and notes in `ends` what it returned."""

    def train(trial):
        ends.append(run(lambda *a, **k: library.train(trial, *a, **k), **options()))

    return train


def error_of(folder):
    """The mean squared validation error of the model in a checkpoint."""
    if (folder / "model.ubj").exists():
        predicted = xgb.Booster(model_file=folder / "model.ubj").predict(xgb.DMatrix(X[VALID]))
    else:
        predicted = lgb.Booster(model_file=folder / "model.txt").predict(X[VALID])
    return np.mean((predicted - Y[VALID]) ** 2)


def flat(log):
    return {f"{data}-{name}": values for data in log for name, values in log[data].items()}


def assert_same_rounds(trial, returned, plain):
    assert flat(returned).keys() == flat(plain).keys()
    for name, values in flat(plain).items():
        assert list(trial.column(name).values()) == pytest.approx(values, rel=1e-6)
        assert flat(returned)[name] == pytest.approx(values, rel=1e-6)


XGBOOST_OPTIONS = {
    "plain": lambda: {},
    "early stopping": lambda: {"early_stopping_rounds": 6},
    "save_best": lambda: {"callbacks": [xgb.callback.EarlyStopping(rounds=6, save_best=True)]},
    "schedule": lambda: {"callbacks": [xgb.callback.LearningRateScheduler(lambda i: 0.9**i)]},
    "custom metric": lambda: {"custom_metric": lambda y, d: ("gap", np.ptp(y - d.get_label()))},
    "warm start": lambda: {
        "xgb_model": run_xgboost(xgb.train, num_boost_round=2)[0],
        "early_stopping_rounds": 8,
    },
    "linear": lambda: {"params": {"booster": "gblinear", "max_depth": None}},
}
LIGHTGBM_OPTIONS = {
    "plain": lambda: {},
    "early stopping": lambda: {"callbacks": [lgb.early_stopping(6)]},
    "early stopping in params": lambda: {"params": {"n_iter_no_change": 6}},
    "patient early stopping": lambda: {"callbacks": [lgb.early_stopping(100)]},
    "schedule": lambda: {"callbacks": [lgb.reset_parameter(learning_rate=[0.3, 0.1, 0.2] * 20)]},
    "custom metric": lambda: {"feval": lambda y, d: ("gap", np.ptp(y - d.get_label()), False)},
    "warm start": lambda: {"init_model": run_lightgbm(lgb.train, num_boost_round=2)[0]},
    "init_score": lambda: {"offset": X[:, 2]},
    "forest": lambda: {"params": {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}},
}


@pytest.mark.parametrize("options", XGBOOST_OPTIONS.values(), ids=XGBOOST_OPTIONS)
def test_xgboost_with_pauses_equals_the_plain_call(tmp_path, options):
    plain, log = run_xgboost(xgb.train, num_boost_round=60, **options())
    train = helper(sweep.xgboost, run_xgboost, options, ends := [])
    trial = trained(
        tmp_path, train, 1, 3, len(log["val"]["rmse"]) - 2, minimize="val-rmse", epochs=60
    )
    for _ in range(2):  # the second time with nothing left to train
        booster, returned = ends[-1]
        assert_same_rounds(trial, returned, log)
        assert booster.attr("best_iteration") == plain.attr("best_iteration")
        data = xgb.DMatrix(X)
        np.testing.assert_allclose(booster.predict(data), plain.predict(data), atol=1e-5)
        assert trial.train().status == "complete"


@pytest.mark.parametrize("options", LIGHTGBM_OPTIONS.values(), ids=LIGHTGBM_OPTIONS)
def test_lightgbm_with_pauses_equals_the_plain_call(tmp_path, options):
    plain, log = run_lightgbm(lgb.train, num_boost_round=60, **options())
    train = helper(sweep.lightgbm, run_lightgbm, options, ends := [])
    trial = trained(tmp_path, train, 1, 3, len(log["val"]["l2"]) - 2, minimize="val-l2", epochs=60)
    for _ in range(2):
        booster, returned = ends[-1]
        assert_same_rounds(trial, returned, log)
        assert booster.best_score["val"] == pytest.approx(plain.best_score["val"])
        np.testing.assert_allclose(booster.predict(X), plain.predict(X), atol=1e-6)
        assert trial.train().status == "complete"


SAMPLING = {
    "xgboost": (run_xgboost, "val-rmse", {"subsample": 0.7, "colsample_bytree": 0.7}),
    "xgboost dart": (run_xgboost, "val-rmse", {"booster": "dart", "rate_drop": 0.1, "eta": 0.9}),
    "lightgbm": (run_lightgbm, "val-l2", {"bagging_fraction": 0.7, "bagging_freq": 1}),
    "lightgbm dart": (run_lightgbm, "val-l2", {"boosting_type": "dart", "learning_rate": 0.9}),
}


@pytest.mark.parametrize("name", SAMPLING)
@pytest.mark.parametrize("pauses", [(), (2, 30)])
@pytest.mark.parametrize("keys", [{}, {"checkpoints": {"every": 7}}])
def test_every_checkpoint_holds_the_model_of_its_round(tmp_path, name, pauses, keys):
    (run, metric, params), library = SAMPLING[name], name.split()[0]
    train = helper(getattr(sweep, library), run, lambda: {"params": params}, [])
    trial = trained(tmp_path, train, *pauses, minimize=metric, epochs=50, **keys)
    assert best_epoch(trial, metric) in checkpoints(trial)
    assert pauses or best_epoch(trial, metric) < 50
    for epoch, folder in checkpoints(trial).items():
        score = trial.history[epoch][metric] ** (2 if library == "xgboost" else 1)
        assert error_of(folder) == pytest.approx(score, rel=1e-4)
    if not pauses:  # saving draws no random numbers
        call = xgb.train if library == "xgboost" else lgb.train
        log = flat(run(call, params, num_boost_round=50)[1])
        assert list(trial.column(metric).values()) == log[metric]


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_run_of_new_bests_is_not_saved_each_round(tmp_path, name):
    run, metric, _ = SAMPLING[name]
    train, metric = helper(getattr(sweep, name), run, dict, []), metric.replace("val", "train")
    trial = trained(tmp_path, train, minimize=metric, epochs=100, checkpoints={"every": 50})
    assert best_epoch(trial, metric) == 100 and list(checkpoints(trial)) == [50, 100]


def test_more_rounds_go_on_unless_early_stopping_ended_the_trial(tmp_path):
    options = LIGHTGBM_OPTIONS["early stopping"]
    log = run_lightgbm(lgb.train, **options())[1]
    train = helper(sweep.lightgbm, run_lightgbm, options, ends := [])
    trial = trained(tmp_path, train, minimize="val-l2", epochs=4)
    assert not trial.early
    assert trial.train(epochs=len(log["val"]["l2"])).early
    trial.train(epochs=100)
    assert_same_rounds(trial, ends[-1][1], log)


@pytest.mark.parametrize("subsets", [False, True])
def test_trials_can_share_lightgbms_data_sets(tmp_path, subsets):
    def data():
        if subsets:
            whole = lgb.Dataset(X, Y)
            return whole.subset(range(300)), whole.subset(range(300, 400))
        train_set = lgb.Dataset(X[TRAIN], Y[TRAIN])
        return train_set, train_set.create_valid(X[VALID], Y[VALID])

    shared = data()

    def train(trial):
        sweep.lightgbm.train(trial, LGB | trial.params, shared[0], valid_sets=shared[1])

    for leaf in (40, 3):
        params, (train_set, valid_set) = {"min_data_in_leaf": leaf}, data()
        plain = lgb.train(LGB | params, train_set, 9, [valid_set]).best_score["valid_0"]["l2"]
        trial = trained(
            tmp_path / str(leaf), train, 3, minimize="valid_0-l2", epochs=9, params=params
        )
        assert trial.history[9]["valid_0-l2"] == pytest.approx(plain)


def test_a_data_set_that_has_freed_its_rows_is_refused(tmp_path):
    freed = lgb.Dataset(X, Y).construct()
    trial = LoneTrial(tmp_path, lambda trial: sweep.lightgbm.train(trial, LGB, freed)).train()
    assert "free_raw_data=False" in trial.refusal


def test_a_stop_before_a_round_keeps_the_rounds_so_far(tmp_path):
    class Stop(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            return epoch == 5

    train = helper(sweep.xgboost, run_xgboost, lambda: {"callbacks": [Stop()]}, [])
    trial = trained(tmp_path, train, minimize="val-rmse", epochs=20)
    assert max(trial.history) == max(checkpoints(trial)) == 5


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_the_sweep_files_budget_replaces_the_calls_own(tmp_path, name):
    run, metric, _ = SAMPLING[name]
    train = helper(getattr(sweep, name), run, lambda: {"num_boost_round": 7}, [])
    own = trained(tmp_path / "own", train, minimize=metric)
    assert max(own.history) == max(checkpoints(own)) == 7
    trial = trained(tmp_path / "given", train, minimize=metric, epochs=4)
    assert max(trial.history) == 4 and "replaces num_boost_round=7" in trial.log


def test_a_second_call_is_refused(tmp_path):
    def train(trial):
        for _ in range(2):
            sweep.xgboost.train(trial, XGB, xgb.DMatrix(X, Y))

    assert "once" in LoneTrial(tmp_path, train, epochs=2).train().refusal
    with pytest.raises(TypeError, match="the trial comes first"):
        sweep.xgboost.train(XGB, xgb.DMatrix(X, Y), 5)

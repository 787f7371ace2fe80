import pickle

import optuna

from sweep.internals.optuna import (
    GENERATION_KEY,
    OPTIMIZER_KEY_PART,
    OUTSIDE_THE_GRID,
    reseed,
    stored_trials,
)


def trials_of(sampler):
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.suggest_float("y", 0, 1), n_trials=8)
    return study.trials


def test_the_stored_trials_can_be_edited_and_withdrawn():
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage)
    records = stored_trials(storage, storage.get_study_id_from_name(study.study_name))
    study.ask(), study.ask()
    records.pop()
    records[0].intermediate_values = {1: 0.5}
    study.ask().set_user_attr("is_last", True)
    assert [(t.number, t.intermediate_values, t.user_attrs) for t in study.trials] == [
        (0, {1: 0.5}, {}),
        (1, {}, {"is_last": True}),
    ]


def test_seeding_again_draws_what_a_new_sampler_would():
    sampler, unit = optuna.samplers.RandomSampler(), optuna.distributions.FloatDistribution(0, 1)
    for seed in (7, 8, 7):
        reseed(sampler, seed)
        new = optuna.samplers.RandomSampler(seed)
        for _ in range(2):
            question = (None, None, "x", unit)
            assert sampler.sample_independent(*question) == new.sample_independent(*question)


def test_a_trial_outside_the_grid_neither_fails_nor_uses_it_up():
    sampler = optuna.samplers.GridSampler({"x": [1]})
    study = optuna.create_study(sampler=sampler)
    waiting = optuna.trial.TrialState.WAITING
    study.add_trial(optuna.trial.create_trial(state=waiting, system_attrs=OUTSIDE_THE_GRID))
    study.tell(study.ask(), 0.5)
    assert not sampler.is_exhausted(study)


def test_nsga2_keeps_each_generation_under_its_key():
    trials = trials_of(optuna.samplers.NSGAIISampler(population_size=4, seed=0))
    assert [trial.system_attrs[GENERATION_KEY] for trial in trials] == [0] * 4 + [1] * 4


def test_cmaes_pickles_its_optimizer_under_its_keys_and_no_others():
    attrs = trials_of(optuna.samplers.CmaEsSampler(popsize=4, seed=0))[5].system_attrs
    pickled = "".join(value for key, value in attrs.items() if OPTIMIZER_KEY_PART in key)
    assert pickle.loads(bytes.fromhex(pickled)).generation == 1
    assert all(len(str(v)) < 100 for key, v in attrs.items() if OPTIMIZER_KEY_PART not in key)

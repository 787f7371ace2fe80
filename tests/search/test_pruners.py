import optuna
import pytest
from simulation import Simulation, noisy

from sweep.search.schedulers.pruners import create_pruner

PRUNERS = [
    "median",
    {"median": {"n_startup_trials": 2, "n_warmup_steps": 3, "interval_steps": 2}},
    {"percentile": {"percentile": 25}},
    "hyperband",
    "successive_halving",
    {"successive_halving": {"min_resource": 2, "reduction_factor": 2, "bootstrap_count": 1}},
    {"patient": {"patience": 0}},
    {"patient": {"patience": 0, "wrapped_pruner": {"median": {"n_startup_trials": 1}}}},
    {"threshold": {"upper": 0.5, "n_warmup_steps": 3}},
]


def pruned_by(scheduler, **keys):
    return Simulation(noisy, scheduler=scheduler, sampler="random", trials=24, epochs=9, **keys)


def fates(study):
    return [(trial.status, trial.epoch) for trial in study.trials]


@pytest.mark.parametrize("scheduler", PRUNERS, ids=str)
def test_verdicts_are_those_of_plain_optuna_even_across_runs(scheduler):
    study = pruned_by(scheduler)
    for trials in (7, 15, 24):
        study.run(trials=trials)

    def objective(trial):
        for epoch in range(1, 10):
            loss = noisy(study.trials[trial.number].params, 0, epoch)["loss"]
            trial.report(loss, epoch)
            if epoch < 9 and trial.should_prune():
                raise optuna.TrialPruned
        return loss

    plain = optuna.create_study(
        study_name="seed-0", pruner=create_pruner(study.state.spec.scheduler, 9, ())
    )
    plain.optimize(objective, n_trials=24)
    assert fates(study) == [(t.state.name.lower(), t.last_step) for t in plain.trials]
    assert study.having("pruned")
    assert len(set(fates(study))) > 1


def test_a_pruned_trial_stays_pruned_through_kills_and_more_epochs():
    study = pruned_by("hyperband").run_with_kills(23, workers=3)
    pruned = {trial.number: trial.epoch for trial in study.having("pruned")}
    study.run(3, epochs=12)
    assert pruned.items() <= {t.number: t.epoch for t in study.having("pruned")}.items()
    assert pruned
    assert len(set(study.trained)) == len(study.trained)


def test_repeats_share_a_fate():
    study = pruned_by("median", repeats=3).run()
    assert study.having("pruned")
    for repeats in study.state.configurations.values():
        assert len({(trial.status, trial.epoch) for trial in repeats}) == 1


def test_a_pruner_takes_over_what_asha_left_paused():
    study = pruned_by("asha").run(2).run(2, scheduler="median")
    assert {trial.status for trial in study.trials} == {"pruned", "complete"}
    assert len(set(study.trained)) == len(study.trained)


@pytest.mark.filterwarnings("ignore:`gamma`")
def test_optunas_own_tpe_learns_from_every_bracket_of_hyperband_as_ours_does():
    counts = []  # of the finished trials that each draw learns from
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, gamma=lambda n: counts.append(n) or 1)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.HyperbandPruner(1, 9))

    def objective(trial):
        trial.report(x := trial.suggest_float("x", 0, 1), 1)
        trial.should_prune()
        return x

    study.optimize(objective, n_trials=20)
    assert counts == list(range(1, 20))

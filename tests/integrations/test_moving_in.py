"""Optuna's finished trials as history, and KerasTuner's `hp`."""

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

import sweep

OBJECTIVE = """
def objective(trial):
    return 1 + (trial.suggest_float("x", -100, 100) - 30) ** 2
"""


def optuna_study(storage, direction="minimize"):
    def objective(trial):
        x = trial.suggest_float("x", -100, 100)
        if trial.number == 0:
            raise optuna.TrialPruned
        return (x - 30) ** 2

    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(
        storage=storage, study_name=direction, direction=direction, sampler=sampler
    )
    study.enqueue_trial({"x": 0})
    study.enqueue_trial({"x": 30})
    study.optimize(objective, n_trials=20)
    study.ask()  # which never finishes


def test_history_counts_and_informs_but_never_wins(project):
    optuna_study(url := f"sqlite:///{project.root}/o.db")
    project.write("o.py", OBJECTIVE)
    project.sweep(function="o.py:objective", minimize="loss", trials=26, workers=1)
    assert "Imported 20 trials" in project.cli("import-optuna", url, "s.yaml")
    assert "use up all of `trials`" in project.run("--trials=20", "--epochs=3", expect=1)
    assert "Imported trial 1 scored better" in project.run()
    assert "Imported 0 trials" in project.cli("import-optuna", url, "s.yaml")
    results = project.results
    assert list(results.imported) == [True] * 20 + [False] * 6
    assert (results.status[0], results.score[1], results.x[1]) == ("pruned", 0, 30)
    assert (results.x[21:] - 30).abs().median() < 10
    assert sweep.load(project.study).best.number >= 20
    assert len(list((project.study / "trials").iterdir())) == 6
    project.cli("report", "s.yaml")


def test_declared_parameters_learn_from_a_journal_file_and_mistakes_are_refused(project):
    storage = JournalStorage(JournalFileBackend(str(project.root / "o.log")))
    optuna_study(storage), optuna_study(storage, "maximize")
    project.write("o.py", OBJECTIVE)
    project.sweep(function="o.py:objective", minimize="loss", trials=24, workers=1)
    project.sweep(params={"x": {"float": [-60, 100]}}, folds=2)
    for arguments, cause in [
        (["sqlite:///absent.db"], "no such file"),
        (["o.log"], "--study"),
        (["o.log", "--study=maximize"], "is to maximize"),
    ]:
        assert cause in project.cli("import-optuna", *arguments, "s.yaml", expect=2)
    assert not (project.root / "absent.db").exists() and not project.study.exists()
    project.cli("import-optuna", "o.log", "s.yaml", "--study=minimize")
    project.run()
    assert len(project.results) == 28 and (project.results.x[20:] - 30).abs().median() < 10


def test_hp_follows_kerastuner(project):
    source = """
    from sweep.integrations.keras.hyperparameters import hyperparameters

    def train(trial):
        hp = hyperparameters(trial)
        kind = hp.Choice("kind", ["dense", "conv"])
        with hp.conditional_scope("kind", ["conv"]), hp.name_scope("conv"):
            filters = hp.Int("filters", 8, 40, step=2, sampling="log")
        when = {"parent_name": "kind", "parent_values": "dense"}
        units = hp.Int("units", min_value=32, max_value=64, step=32, **when)
        assert (filters is None, units is None) == (kind == "dense", kind == "conv")
        assert hp.get("kind") == kind and ("units" in hp) == (kind == "dense")
        hp.Float("momentum", 0.001, 0.1, step=10, sampling="reverse_log")
        return hp.Float("lr", 1e-4, 1e-2, sampling="log") + hp.Boolean("bias") + hp.Fixed("n", 3)
    """
    project.write("t.py", source)
    project.sweep(function="t.py:train", minimize="loss", trials=40, sampler="random", workers=1)
    project.sweep(params={"n": 7}).run()
    results = project.results
    assert set(results["conv/filters"].dropna()) == {8, 16, 32}
    assert set(results.units.dropna()) == {32, 64}
    assert set(results.momentum) == {0.1, 0.091, 0.001}
    assert (results.score == results.lr + results.bias + 7).all()

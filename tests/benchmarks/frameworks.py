"""Times the framework helpers: python tests/benchmarks/frameworks.py [overhead] [studies] [--tiny]

`overhead` times each helper's call beside the plain one, in turns in one worker. The plain calls
save nothing, but for the Trainer of Transformers, which by default saves every 500 steps.

`studies` times whole processes on two workers: the same configurations in the same order, under
successive halving with the same rungs. The peers use their own callbacks, and save no checkpoint.
They stop weak trials where sweep pauses them, so each row also gives the epochs that were trained.

It needs the `frameworks` and `benchmark` extras.
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import framework_trainers as trainers
import peers

HERE, WORKERS = Path(__file__).resolve().parent, 2
OVERHEAD = {  # the metric, the epochs and the model's parameters
    "lightning": ("val_loss", 8, {"lr": 1e-3}),
    "transformers": ("eval_loss", 2, {"learning_rate": 1e-3}),
    "xgboost": ("val-logloss", 1000, {"eta": 0.01}),
    "lightgbm": ("val-binary_logloss", 1000, {"learning_rate": 0.01}),
}
STUDIES = {
    "lightning": {"minimize": "val_loss", "trials": 36, "epochs": 9, "min_resource": 1},
    "xgboost": {"minimize": "val-logloss", "trials": 160, "epochs": 270, "min_resource": 10},
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def overhead(root, tiny):
    print(
        "| Helper | Epochs | Plain | With the helper | Overhead | In CPU time |\n"
        + "|---" * 6
        + "|"
    )
    for name, (metric, epochs, model) in OVERHEAD.items():
        folder, epochs = root / f"overhead_{name}", 1 if tiny else epochs
        command = peers.sweep_command(
            folder,
            function=f"{HERE}/framework_trainers.py:timed_trial",
            minimize=metric,
            epochs=epochs,
            sampler="grid",
            workers=1,
            params={
                "framework": name,
                "model": {"value": model},
                "run": list(range(4 if tiny else 12)),
            },
        )
        peers.timed(command, folder)
        calls = list(map(json.loads, (folder / "calls.jsonl").read_text().splitlines()))
        plain, helped = (
            [statistics.median(column) for column in zip(*times[1:], strict=True)]  # one warms up
            for times in ([call[1:] for call in calls if call[0] == kind] for kind in (0, 1))
        )
        shares = " | ".join(f"{b / a - 1:+.1%}" for a, b in zip(plain, helped, strict=True))
        row(name, epochs, f"{plain[0]:.2f} s", f"{helped[0]:.2f} s", shares)


def studies(root, tiny):
    import pandas as pd

    print("\n| Study | Tool | Time | Epochs | Best |\n" + "|---" * 5 + "|")
    for name, study in STUDIES.items():
        study = study | {"sampler": "random", "workers": WORKERS} | ({"trials": 4} if tiny else {})
        keys = {key: value for key, value in study.items() if key != "min_resource"}
        folder = root / f"{name}_sweep"
        command = peers.sweep_command(
            folder,
            function=f"{HERE}/framework_trainers.py:{name}_trial",
            scheduler={"asha": {"min_resource": study["min_resource"]}},
            preload=[name],
            params={"unused": {"float": [0, 1]}},
            **keys,
        )
        ours = peers.timed(command, folder)
        results = pd.read_parquet(folder / "runs/s/results.parquet")
        row(name, "sweep", f"{ours:.1f} s", results.epochs.sum(), f"{results.score.min():.4f}")
        # Threads spare Optuna its storage, and suit XGBoost, which releases the GIL.
        for peer in ["optuna", *(["optuna_threads"] if name == "xgboost" else []), "ray_tune"]:
            folder = root / f"{name}_{peer}"
            command = [
                sys.executable,
                HERE / "frameworks.py",
                "peer",
                peer,
                name,
                json.dumps(study),
            ]
            seconds = peers.timed(peers.on_loopback_only(command), folder)
            epochs, best = json.loads((folder / "result.json").read_text())
            took = f"{seconds:.1f} s ({seconds / ours:.2f}x)"
            row(name, peer, took, epochs, f"{best:.4f}")


class CountingFromOne:
    """An Optuna trial whose steps start at 1, so that its rungs are the other tools'."""

    def __init__(self, trial):
        self._trial = trial

    def __getattr__(self, name):
        return getattr(self._trial, name)

    def report(self, value, step):
        self._trial.report(value, step + 1)
        self.best = min(value, vars(self).get("best", value))


def optuna_objective(name, study):
    def objective(trial):
        import optuna_integration

        kind = {"lightning": "PyTorchLightning", "xgboost": "XGBoost"}[name]
        params, trial = trainers.configuration(name, trial.number), CountingFromOne(trial)
        callback = getattr(optuna_integration, f"{kind}PruningCallback")(trial, study["minimize"])
        model = getattr(trainers, f"{name}_model")
        model(trainers.plain_call(name), params, study["epochs"], callbacks=[callback])
        return trial.best

    return objective


def optuna_result(study):
    return sum(trial.last_step for trial in study.trials), study.best_value


def optuna(name, study):
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    peers.optuna_on_joblib(optuna_objective(name, study), study | {"scheduler": "asha"})
    storage = JournalStorage(JournalFileBackend("optuna.log"))
    return optuna_result(optuna.load_study(study_name="peer", storage=storage))


def optuna_threads(name, study):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    shared = optuna.create_study(
        sampler=optuna.samplers.RandomSampler(0),
        pruner=optuna.pruners.SuccessiveHalvingPruner(study["min_resource"], 3),
    )
    from optuna_integration import XGBoostPruningCallback  # noqa: F401 (threads race to load it)

    shared.optimize(optuna_objective(name, study), study["trials"], n_jobs=WORKERS)
    return optuna_result(shared)


def ray_tune(name, study):
    from ray import tune

    def train(config):
        params = trainers.configuration(name, config["number"])
        if name == "lightning":
            from ray.tune.integration.pytorch_lightning import TuneReportCheckpointCallback

            callback = TuneReportCheckpointCallback(save_checkpoints=False)
        else:
            from ray.tune.integration.xgboost import TuneReportCheckpointCallback

            callback = TuneReportCheckpointCallback(checkpoint_at_end=False)
        model = getattr(trainers, f"{name}_model")
        model(trainers.plain_call(name), params, study["epochs"], callbacks=[callback])

    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    peers.start_ray(WORKERS)
    scheduler = tune.schedulers.ASHAScheduler(
        max_t=study["epochs"], grace_period=study["min_resource"], reduction_factor=3
    )
    results = tune.Tuner(
        train,
        param_space={"number": tune.grid_search(range(study["trials"]))},
        tune_config=tune.TuneConfig(
            mode="min",
            metric=study["minimize"],
            scheduler=scheduler,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), verbose=0),
    ).fit()
    assert not results.errors, results.errors
    epochs = sum(result.metrics["training_iteration"] for result in results)
    return epochs, min(result.metrics[study["minimize"]] for result in results)


def main(*words):
    if words[:1] == ("peer",):
        result = globals()[words[1]](words[2], json.loads(words[3]))
        Path("result.json").write_text(json.dumps(result))
        return
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    os.environ.update(PYTHONPATH=path, OMP_NUM_THREADS="1")
    parts = [part for part in (overhead, studies) if part.__name__ in words]
    with tempfile.TemporaryDirectory() as root:
        for part in parts or (overhead, studies):
            part(Path(root), "--tiny" in words)


if __name__ == "__main__":
    main(*sys.argv[1:])

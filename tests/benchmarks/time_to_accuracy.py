"""Wall-clock time until a trial reaches a fixed accuracy: time_to_accuracy.py [--seeds N]

A 784-128-10 network on Fashion-MNIST, with two workers of one thread each. Every contender is a
whole program, timed from its start until the first epoch that reaches the target has been reported
and saved, so nobody pays for shutting down. All search one space, with rungs at 1, 3 and 9 epochs.
The peers use the tuned `fit` of training_peers.py. Run it on a quiet machine.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import peers
from training_peers import data, network
from workloads import WORKERS

BATCH = 100
TARGET = 0.885
TRIALS, EPOCHS = 81, 27
LR, L2 = [1e-4, 1e-1], [1e-7, 1e-2]
REACHED = "reached.txt"
CONTENDERS = {
    "sweep": "`asha` with `auto`",
    "optuna": "Optuna's TPE with Hyperband",
    "ray": "Ray's ASHA",
}


def fit(lr, l2, seed, folder, report):
    """`report(model, epoch, accuracy)` saves the model, and says whether to stop."""
    (x, y), validation = data("fashion_mnist")
    import keras

    keras.utils.set_random_seed(seed)
    model = network("mlp", {"l2": l2})
    model.compile(
        keras.optimizers.Adam(lr),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=len(y) // BATCH,
    )

    def after_epoch(index, logs):
        accuracy = logs["val_accuracy"]
        if accuracy >= TARGET:
            model.save_weights(folder / "winner.weights.h5")
            with (folder / REACHED).open("a") as file:
                file.write(f"{time.time()}\n")
        model.stop_training = report(model, index + 1, accuracy) or (folder / REACHED).exists()

    history = model.fit(
        x,
        y,
        batch_size=BATCH,
        epochs=EPOCHS,
        validation_data=validation,
        validation_batch_size=len(validation[1]),
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=after_epoch)],
        verbose=0,
    )
    return history.history["val_accuracy"]


def optuna_study(seed, worker):
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(
        study_name=f"peer-{seed}",
        storage=JournalStorage(JournalFileBackend("optuna.log")),
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed * WORKERS + worker),
        pruner=optuna.pruners.HyperbandPruner(1, EPOCHS, 3),
        load_if_exists=True,
    )


def optuna_worker(seed, worker):
    import optuna

    def objective(trial):
        def report(model, epoch, accuracy):
            model.save_weights(f"{trial.number}-{epoch}.weights.h5")
            trial.report(accuracy, epoch)
            return trial.should_prune()

        lr, l2 = trial.suggest_float("lr", *LR, log=True), trial.suggest_float("l2", *L2, log=True)
        accuracies = fit(lr, l2, seed, Path(), report)
        if len(accuracies) < EPOCHS:
            raise optuna.TrialPruned
        return max(accuracies)

    study = optuna_study(seed, worker)
    while not Path(REACHED).exists() and len(study.get_trials(deepcopy=False)) < TRIALS:
        study.optimize(objective, n_trials=1)


def run_optuna(seed):
    import joblib

    joblib.Parallel(WORKERS)(joblib.delayed(optuna_worker)(seed, n) for n in range(WORKERS))


def ray_trainable(config):
    from ray import tune

    def report(model, epoch, accuracy):
        with tempfile.TemporaryDirectory() as folder:
            model.save_weights(f"{folder}/model.weights.h5")
            tune.report({"accuracy": accuracy}, checkpoint=tune.Checkpoint.from_directory(folder))
        return False

    fit(config["lr"], config["l2"], config["seed"], Path(config["folder"]), report)


def run_ray(seed):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.basic_variant import BasicVariantGenerator

    folder = Path.cwd()

    class AtTarget(tune.Stopper):
        def __call__(self, trial_id, result):
            return False

        def stop_all(self):
            return (folder / REACHED).exists()

    peers.start_ray(WORKERS)
    space = {"lr": tune.loguniform(*LR), "l2": tune.loguniform(*L2)}
    results = tune.Tuner(
        ray_trainable,
        param_space={**space, "seed": seed, "folder": str(folder)},
        tune_config=tune.TuneConfig(
            metric="accuracy",
            mode="max",
            scheduler=ASHAScheduler(max_t=EPOCHS, grace_period=1, reduction_factor=3),
            search_alg=BasicVariantGenerator(random_state=seed),
            num_samples=TRIALS,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(folder), verbose=0, stop=AtTarget()),
    ).fit()
    assert not results.errors


def seconds_to_target(contender, seed, folder):
    """Infinite if the whole search never reached it."""
    if contender == "sweep":
        command = peers.sweep_command(
            folder,
            model="mlp",
            data="fashion_mnist",
            maximize="val_accuracy",
            scheduler="asha",
            trials=TRIALS,
            epochs=EPOCHS,
            seed=seed,
            workers=WORKERS,
            stop={"target": TARGET},
            params={
                "batch_size": BATCH,
                "lr": {"float": LR, "log": True},
                "l2": {"float": L2, "log": True},
            },
        )
    else:
        command = [sys.executable, Path(__file__).resolve(), "--peer", contender, "--seed", seed]
    seconds = peers.timed(peers.on_loopback_only(command), folder)
    started = time.time() - seconds
    return min(moments_at_target(contender, folder), default=math.inf) - started


def moments_at_target(contender, folder):
    if contender != "sweep":
        path = folder / REACHED
        return map(float, path.read_text().split()) if path.exists() else []
    import sweep

    # A trial's end comes a little after the report, so this errs against us.
    study = sweep.load(folder / "runs" / "s")
    return [trial.record.finished_at for trial in study if (trial.score or 0) >= TARGET]


def compare(seeds, contenders):
    times = {contender: [] for contender in contenders}
    for seed in seeds:
        for contender in contenders:
            with tempfile.TemporaryDirectory() as folder:
                times[contender].append(seconds_to_target(contender, seed, Path(folder)))
        print(seed, json.dumps({name: round(t[-1], 1) for name, t in times.items()}), flush=True)
    print(f"\nSeconds to a validation accuracy of {TARGET}\n")
    print("| Search | Median | Fastest to slowest | Against the first |\n|---|---|---|---|")
    for contender, seconds in times.items():
        ratio = median(seconds) / median(times[contenders[0]])
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"| {CONTENDERS[contender]} | {median(seconds):.1f} | {spread} | {ratio:.1f}x |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        {"optuna": run_optuna, "ray": run_ray}[arguments.peer](arguments.seed)
    else:
        compare(range(arguments.seeds), arguments.only)


if __name__ == "__main__":
    # As a module that workers import, so that its caches last from one trial to the next.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    import time_to_accuracy

    time_to_accuracy.main()

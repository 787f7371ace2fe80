"""What sweep itself costs, when training costs nothing.

python tests/benchmarks/overhead.py [trials] [objectives] [searches] [start] [history] [checkpoint]
"""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peers
import psutil
from peers import on_loopback_only, sweep_command, timed
from workloads import MOMENTUM, WORKERS, log_range

TRIALS = 2000
SWEEP = [sys.executable, "-m", "sweep"]
EMPTY = "def train(trial):\n    return trial.params['x'] ** 2\n"
BASE = {
    "function": "f.py:train",
    "minimize": "loss",
    "sampler": "random",
    "workers": WORKERS,
    "params": {"x": {"float": [-1, 1]}},
}
CURVE = """
def train(trial):
    for epoch in trial.epochs():
        trial.report(trial.params["x"] ** 2 + 1 / epoch)
"""
SPACE = BASE["params"] | {
    "optimizer": ["sgd", "momentum", "adam"],
    "momentum": MOMENTUM,
    "lr": log_range(1e-4, 1),
    "l2": log_range(1e-7, 1e-2),
    "units": {"int": [16, 512]},
    "activation": ["relu", "tanh", "gelu"],
}
SEARCHES = {
    "random, 7 parameters": {"trials": TRIALS, "params": SPACE},
    "tpe, 7 parameters": {"trials": 100, "params": SPACE, "sampler": "tpe"},
    "tpe, 7 parameters, long": {"trials": 1000, "params": SPACE, "sampler": "tpe"},
    "median pruner": {"trials": 500, "epochs": 30, "scheduler": "median"},
    "30 reports a trial": {"trials": 500, "epochs": 30},
}
LONG = """
def train(trial):
    trial.checkpoint  # a trainer that never looks at it starts again when it is resumed
    for epoch in trial.epochs():
        loss = trial.params["x"] ** 2 + 1 / epoch
        metrics = {"loss": loss, "val_loss": loss + 1, "accuracy": 1 / (1 + loss)}
        trial.report(metrics, save=(lambda folder: None) if epoch == trial.budget else None)
"""
LARGE = """
import os, time

def train(trial):
    content = os.urandom(500_000_000)
    for epoch in trial.epochs():
        started = time.perf_counter()
        trial.report(-epoch if epoch == 1 else 0, lambda f: (f / "bytes").write_bytes(content))
        reported = time.perf_counter()
        os.sync()
        print(reported - started, time.perf_counter() - started)
        started = time.perf_counter()
        with open(trial.dir / f"plain-{epoch}", "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        print(time.perf_counter() - started)
        time.sleep(2)
"""


def study(folder, source=EMPTY, **keys):
    command = sweep_command(folder, **BASE | keys)
    (folder / "f.py").write_text(source)
    return command


def median_time(command, folder):
    return statistics.median(timed(command, folder) for _ in range(5))


def import_time(modules, folder):
    return median_time([sys.executable, "-c", f"import {modules}"], folder)


def time_and_memory(command, folder):
    """Seconds, and the peak megabytes of the first process alone."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e6


def trials(root):
    ours = statistics.median(
        timed(study(root / f"small-{n}", trials=TRIALS), root / f"small-{n}") for n in range(3)
    )
    print(f"{TRIALS} empty trials: sweep {ours:.2f} s")
    for peer in ("optuna", "ray"):
        command = [sys.executable, __file__, f"--{peer}", json.dumps({"trials": TRIALS})]
        seconds = timed(on_loopback_only(command) if peer == "ray" else command, root / peer)
        print(f"  {peer}: {seconds:.2f} s, {seconds / ours:.1f}x")
    folder = root / "large"
    seconds, memory = time_and_memory(study(folder, trials=10 * TRIALS), folder)
    print(f"{10 * TRIALS} trials: {seconds:.1f} s, {seconds / ours:.1f}x the time; {memory:.0f} MB")
    imports, status = import_time("pandas, pyarrow", folder), [*SWEEP, "status", "s.yaml"]
    print(f"  status: {median_time(status, folder):.2f} s; pandas and pyarrow {imports:.2f} s")


def objectives(root):
    """An Optuna objective as it stands, against Optuna's default sampler and its quickest."""
    source = "def train(trial):\n    return trial.suggest_float('x', -1, 1) ** 2\n"
    for sampler, theirs in (("random", "random"), ("auto", "tpe")):
        folder = root / sampler
        ours = timed(study(folder, source, trials=TRIALS, params={}, sampler=sampler), folder)
        keys = json.dumps({"trials": TRIALS, "sampler": theirs})
        peer = timed([sys.executable, __file__, "--optuna", keys], root / f"optuna-{theirs}")
        print(f"{TRIALS} empty objectives, {sampler}: {ours:.2f} s")
        print(f"  optuna, {theirs}: {peer:.2f} s, {peer / ours:.1f}x")


def searches(root):
    for index, (name, keys) in enumerate(SEARCHES.items()):
        ours, theirs = root / f"sweep-{index}", root / f"optuna-{index}"
        seconds = timed(study(ours, CURVE if "epochs" in keys else EMPTY, **keys), ours)
        peer = timed([sys.executable, __file__, "--optuna", json.dumps(keys)], theirs)
        print(f"{keys['trials']} trials, {name}: {seconds:.2f} s")
        print(f"  optuna: {peer:.2f} s, {peer / seconds:.1f}x")


def start(root):
    command = study(root, trials=20)
    timed(command, root)
    print(f"Importing Optuna and pandas: {import_time('optuna, pandas', root):.2f} s")
    commands = {
        "--help": [*SWEEP, "--help"],
        "check": [*SWEEP, "check", "s.yaml"],
        "run, finished": command,
    }
    for name, command in commands.items():
        print(f"  {name}: {median_time(command, root):.2f} s")


def history(root):
    import sweep
    from sweep.results.tables import TableWriter

    load = [sys.executable, "-c", "import sweep; sweep.load('runs/s').history"]
    read = [sys.executable, "-c", "import pandas; pandas.read_parquet('runs/s/history.parquet')"]
    for rows in (100_000, 1_000_000):
        folder = root / str(rows)
        command = study(folder, LONG, trials=rows // 1000, epochs=1000)
        print(f"{rows:,} history rows")
        for name, step in (
            ("run", command),
            ("resume", [*command, "--epochs=1001"]),
            ("load", load),
            ("plain pandas", read),
        ):
            print("  {}: {:.2f} s, {:.0f} MB".format(name, *time_and_memory(step, folder)))
        study_now = sweep.load(folder / "runs/s")
        writer, started = TableWriter(study_now.state, study_now.paths), time.perf_counter()
        writer.write()
        print(f"  one refresh of the Parquet files: {time.perf_counter() - started:.2f} s")


def checkpoint(root):
    timed(study(root, LARGE, trials=1, epochs=5, checkpoints={"every": 1}), root)
    lines = next(root.glob("runs/s/trials/*/train.log")).read_text().splitlines()
    ours = [list(map(float, line.split())) for line in lines[::2]]
    report, synced = (statistics.median(column) for column in zip(*ours, strict=True))
    plain = statistics.median(map(float, lines[1::2]))
    print(f"500 MB checkpoint: report returns in {report:.2f} s, on the disk in {synced:.2f} s")
    print(f"  plain write and sync: {plain:.2f} s, so {synced / plain:.2f}x")


def optuna_objective(keys, trial):
    from optuna import TrialPruned

    loss = peers.suggest(trial, keys["params"])["x"] ** 2
    epochs = keys.get("epochs", 0)
    for epoch in range(1, epochs + 1):
        trial.report(loss + 1 / epoch, epoch)
        if trial.should_prune():
            raise TrialPruned
    return loss + (1 / epochs if epochs else 0)


def empty_ray():
    from ray import tune

    peers.start_ray(WORKERS)
    results = tune.Tuner(
        lambda config: {"loss": config["x"] ** 2},
        param_space={"x": tune.uniform(-1, 1)},
        tune_config=tune.TuneConfig(num_samples=TRIALS, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), verbose=0),
    ).fit()
    assert len(results) == TRIALS and not results.errors


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ray"]:
        empty_ray()
    elif sys.argv[1:2] == ["--optuna"]:
        keys = BASE | json.loads(sys.argv[2])
        peers.optuna_on_joblib(functools.partial(optuna_objective, keys), keys)
    else:
        for part in (trials, objectives, searches, start, history, checkpoint):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                with tempfile.TemporaryDirectory() as root:
                    part(Path(root))

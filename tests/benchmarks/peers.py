"""What the benchmarks share: timing a whole process, and keeping Ray on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def timed(command, folder):
    """Seconds from start to exit. The output goes to output.log in `folder`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    log = Path(folder, "output.log")
    os.sync()  # so that nobody pays for the writes of the one before
    with log.open("wb") as output:
        started = time.perf_counter()
        done = subprocess.run(list(map(str, command)), cwd=folder, stdout=output, stderr=output)
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{command} failed:\n{log.read_text(errors='replace')[-3000:]}")
    return seconds


def sweep_command(folder, **keys):
    """Writes s.yaml in `folder`, and gives the command that runs it."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "s.yaml").write_text(json.dumps(keys))
    return [sys.executable, "-m", "sweep", "run", "s.yaml"]


def on_loopback_only(command):
    """`command` in a network namespace with nothing but loopback. Ray listens on all it finds."""
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    script = 'ip link set lo up && exec env RAY_USAGE_STATS_ENABLED=0 "$@"'
    return [*unshare, "sh", "-c", script, "sh", *command]


def start_ray(workers):
    """Call it only in a process started through `on_loopback_only`."""
    import socket

    import ray

    assert all(name == "lo" or not _is_up(name) for _, name in socket.if_nameindex())
    ray.init(num_cpus=workers, include_dashboard=False, _node_ip_address="127.0.0.1")


def optuna_on_joblib(objective, study):
    """Optuna's documented way to use several processes: one study in a journal file.

    `study` holds a sweep file's keys.
    """
    import joblib
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def storage():
        return JournalStorage(JournalFileBackend("optuna.log"))

    def work(seed):
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        samplers = {"random": optuna.samplers.RandomSampler, "tpe": optuna.samplers.TPESampler}
        pruners = {
            None: optuna.pruners.NopPruner(),
            "median": optuna.pruners.MedianPruner(),
            "asha": optuna.pruners.SuccessiveHalvingPruner(study.get("min_resource", 1), 3),
        }
        optuna.load_study(
            study_name="peer",
            storage=storage(),
            sampler=samplers[study["sampler"]](seed=seed),
            pruner=pruners[study.get("scheduler")],
        ).optimize(objective, n_trials=study["trials"] // workers)

    workers, direction = study["workers"], "maximize" if "maximize" in study else "minimize"
    shared = optuna.create_study(study_name="peer", storage=storage(), direction=direction)
    joblib.Parallel(workers)(joblib.delayed(work)(seed) for seed in range(workers))
    return shared.best_value


def suggest(trial, space):
    """Has an Optuna trial draw from a sweep file's `params`."""
    params = {}
    for name, entry in space.items():
        if isinstance(entry, list):
            texts = list(map(json.dumps, entry))  # Optuna's choices cannot be lists
            params[name] = json.loads(trial.suggest_categorical(name, texts))
        elif not isinstance(entry, dict):
            params[name] = entry
        elif "value" in entry:
            params[name] = entry["value"]
        elif all(params[parent] == value for parent, value in entry.get("when", {}).items()):
            kind = "int" if "int" in entry else "float"
            draw = getattr(trial, f"suggest_{kind}")
            params[name] = draw(name, *entry[kind], log=entry.get("log", False))
    return params


def _is_up(interface):
    import psutil

    return psutil.net_if_stats()[interface].isup

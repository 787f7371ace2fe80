"""Whole studies beside Ray Tune and Optuna, each timed from start to exit.

    python tests/benchmarks/training.py [--backend NAME | --backends] [WORKLOAD ...]

sweep runs before, between and after the peers, in turn from the command line and through
`sweep.run`, and its median is the figure. The peers are always on TensorFlow. With `--backends`
there are none, and sweep runs on each backend in turn. JAX's compilation cache always starts empty.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd
from peers import on_loopback_only, sweep_command, timed
from workloads import WORKLOADS, write_table

PEERS = {
    "optuna": "Optuna + joblib, Keras fit",
    "ray": "Ray Tune, Keras fit",
    "loop": "Optuna + joblib, hand-written tf.function",
}
RIVALS = {"logreg": ["loop", "optuna", "ray"]}
BACKENDS = ("tensorflow", "jax")


def time_sweep(study, door, folder):
    command = sweep_command(folder, **study)
    if door == "sweep.run":
        command = [sys.executable, "-c", "import sweep; sweep.run('s.yaml').results"]
    seconds = timed(["env", f"JAX_COMPILATION_CACHE_DIR={folder / 'cache'}", *command], folder)
    history = pd.read_parquet(folder / "runs/s/history.parquet")
    return seconds, history["val_accuracy"].max(), len(history)


def time_peer(peer, study, folder):
    program = Path(__file__).with_name("training_peers.py")
    command = [sys.executable, program, peer, json.dumps(study)]
    seconds = timed(on_loopback_only(command) if peer == "ray" else command, folder)
    return seconds, *json.loads((folder / "outcome.json").read_text())


def workload(name, root):
    study = WORKLOADS[name]
    if isinstance(study["data"], dict):
        write_table(table := root / study["data"]["path"])
        study = study | {"data": study["data"] | {"path": str(table)}}
    return study


def compare_backends(name, rounds, root):
    study, runs = workload(name, root), {backend: [] for backend in BACKENDS}
    for number, backend in enumerate(BACKENDS * rounds):
        keys = study | {"backend": backend}
        runs[backend].append(time_sweep(keys, "command line", root / str(number)))
    medians = {backend: statistics.median(run[0] for run in runs[backend]) for backend in runs}
    print(f"{name}: JAX is {medians['tensorflow'] / medians['jax']:.2f}x as fast as TensorFlow")
    for backend, own in runs.items():
        each, (_, best, epochs) = ", ".join(f"{run[0]:.1f}" for run in own), own[0]
        print(f"  {backend}: {medians[backend]:.1f} s ({each}), best {best:.4f}, {epochs} epochs")


def compare(name, backend, root):
    study = workload(name, root) | {"backend": backend}
    doors = itertools.cycle(["command line", "sweep.run"])
    ours, theirs = [(door := next(doors), *time_sweep(study, door, root / "sweep"))], {}
    for peer in RIVALS.get(name, ["optuna"]):
        theirs[peer] = time_peer(peer, study, root / peer)
        ours.append((door := next(doors), *time_sweep(study, door, root / f"after-{peer}")))
    median = statistics.median(run[1] for run in ours)
    print(f"{name}: sweep on {backend} {median:.1f} s")
    for door, seconds, best, epochs in ours:
        print(f"  {door}: {seconds:.1f} s, best {best:.4f}, {epochs} epochs")
    for peer, (seconds, best, epochs) in theirs.items():
        ratio = seconds / median
        print(f"  {PEERS[peer]}: {seconds:.1f} s, {ratio:.1f}x, best {best:.4f}, {epochs} epochs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--backend", choices=BACKENDS, default=BACKENDS[0], help="sweep's")
    way.add_argument("--backends", action="store_true", help="time sweep alone, on both")
    parser.add_argument("--rounds", type=int, default=3, help="runs on each, with --backends")
    given = parser.parse_args()
    if unknown := set(given.names) - set(WORKLOADS):
        parser.error(f"{min(unknown)} is not one of {', '.join(WORKLOADS)}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in given.names or WORKLOADS:
        with tempfile.TemporaryDirectory() as root:
            if given.backends:
                compare_backends(name, given.rounds, Path(root))
            else:
                compare(name, given.backend, Path(root))

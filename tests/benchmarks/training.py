"""Whole studies beside Ray Tune and Optuna, each timed from start to exit.

    python tests/benchmarks/training.py [WORKLOAD ...]

sweep runs before, between and after the peers, in turn from the command line and through
`sweep.run`, and its median is the figure.
"""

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


def time_sweep(study, door, folder):
    command = sweep_command(folder, **study)
    if door == "sweep.run":
        command = [sys.executable, "-c", "import sweep; sweep.run('s.yaml').results"]
    seconds = timed(command, folder)
    history = pd.read_parquet(folder / "runs/s/history.parquet")
    return seconds, history["val_accuracy"].max(), len(history)


def time_peer(peer, study, folder):
    program = Path(__file__).with_name("training_peers.py")
    command = [sys.executable, program, peer, json.dumps(study)]
    seconds = timed(on_loopback_only(command) if peer == "ray" else command, folder)
    return seconds, *json.loads((folder / "outcome.json").read_text())


def compare(name, root):
    study = WORKLOADS[name]
    if isinstance(study["data"], dict):
        write_table(table := root / study["data"]["path"])
        study = study | {"data": study["data"] | {"path": str(table)}}
    doors = itertools.cycle(["command line", "sweep.run"])
    ours, theirs = [(door := next(doors), *time_sweep(study, door, root / "sweep"))], {}
    for peer in RIVALS.get(name, ["optuna"]):
        theirs[peer] = time_peer(peer, study, root / peer)
        ours.append((door := next(doors), *time_sweep(study, door, root / f"after-{peer}")))
    median = statistics.median(run[1] for run in ours)
    print(f"{name}: sweep {median:.1f} s")
    for door, seconds, best, epochs in ours:
        print(f"  {door}: {seconds:.1f} s, best {best:.4f}, {epochs} epochs")
    for peer, (seconds, best, epochs) in theirs.items():
        ratio = seconds / median
        print(f"  {PEERS[peer]}: {seconds:.1f} s, {ratio:.1f}x, best {best:.4f}, {epochs} epochs")


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as root:
            compare(name, Path(root))

"""Whole studies on Fashion-MNIST beside Ray Tune and Optuna, each timed from start to exit.

    python tests/benchmarks/training.py [logreg] [mlp] [cnn]

sweep runs before, between and after the peers, and its median is the figure.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd
from peers import on_loopback_only, sweep_command, timed
from training_peers import BATCH, CNN, L2, WORKERS, WORKLOADS

PEERS = {
    "optuna": "Optuna + joblib, Keras fit",
    "ray": "Ray Tune, Keras fit",
    "loop": "Optuna + joblib, hand-written tf.function",
}
RIVALS = {"logreg": ["loop", "optuna", "ray"], "mlp": ["optuna"], "cnn": ["optuna"]}


def time_sweep(workload, folder):
    work = WORKLOADS[workload]
    params = {
        "batch_size": BATCH,
        "optimizer": work["optimizer"],
        "lr": {"float": work["lr"], "log": True},
        "l2": {"float": L2, "log": True},
        **(CNN if workload == "cnn" else {}),
    }
    command = sweep_command(
        folder,
        model=workload,
        data="fashion_mnist",
        maximize="val_accuracy",
        sampler="random",
        trials=work["trials"],
        epochs=work["epochs"],
        workers=WORKERS,
        params=params,
    )
    seconds = timed(command, folder)
    history = pd.read_parquet(folder / "runs/s/history.parquet")
    assert len(history) == work["trials"] * work["epochs"]
    return seconds, history["val_accuracy"].max()


def time_peer(peer, workload, folder):
    command = [sys.executable, Path(__file__).with_name("training_peers.py"), peer, workload]
    seconds = timed(on_loopback_only(command) if peer == "ray" else command, folder)
    return seconds, float((folder / "best.txt").read_text())


def compare(workload, root):
    ours, theirs = [time_sweep(workload, root / "sweep")], {}
    for peer in RIVALS[workload]:
        theirs[peer] = time_peer(peer, workload, root / peer)
        ours.append(time_sweep(workload, root / f"sweep-after-{peer}"))
    median = statistics.median(seconds for seconds, _ in ours)
    each = ", ".join(f"{seconds:.1f}" for seconds, _ in ours)
    print(f"{workload}: sweep {median:.1f} s ({each}), best accuracy {ours[0][1]:.4f}")
    for peer, (seconds, best) in theirs.items():
        print(f"  {PEERS[peer]}: {seconds:.1f} s, {seconds / median:.1f}x, best {best:.4f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as root:
            compare(name, Path(root))

"""The soak: python tests/benchmarks/kills.py [function|scheduler|model] [KILLS]."""

import itertools
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

sys.path[:1] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "coordinator")]

from soak import assert_same_study, kill_until_finished  # noqa: E402
from support import Project  # noqa: E402

import sweep  # noqa: E402

SPACE = {"x": {"float": [-3, 3]}}


def function(whole, killed, seed):
    """The study must equal an unbroken one."""
    sampler, workers = [("random", 2), ("tpe", 1), ("random", 3)][seed % 3]
    keys = {"sampler": sampler, "workers": workers, "seed": seed, "trials": 24, "epochs": 8}
    for project in (whole, killed):
        project.counter("time.sleep(0.002)", params=SPACE, **keys)
    whole.run()
    kills = kill_until_finished(killed, seed, longest_wait=0.02)
    assert_same_study(killed, whole)
    repeated = len(killed.trained()) - len(whole.trained())
    assert repeated <= kills * workers, "a kill cost more than one epoch a worker"
    return kills


def scheduler(whole, killed, seed):
    """Who goes on depends on timing, but each epoch and the winner are those of a full search."""
    keys = {"sampler": "random", "seed": seed, "trials": 27, "epochs": 9, "params": SPACE}
    whole.counter(**keys).run()
    killed.counter("time.sleep(0.002)", scheduler=["asha", "median"][seed % 2], **keys)
    kills = kill_until_finished(killed, seed, longest_wait=0.02)
    history = killed.history.drop(columns="seconds")
    assert len(history.merge(whole.history)) == len(history)
    assert len(history) == killed.results["epochs"].sum()
    assert len(killed.trained()) - len(history) <= kills * 2
    best, expected = (sweep.load(project.study).best for project in (killed, whole))
    assert (best.params, best.metrics) == (expected.params, expected.metrics)
    assert float((best.checkpoint / "total").read_text()) == best.metrics["total"]
    return kills


def model(whole, killed, seed):
    """Metrics and weights must equal an unbroken study's, up to the rounding in stacks."""
    keys = {"model": "mlp", "data": "digits", "minimize": "val_loss", "score": "last"}
    keys |= {"sampler": "random", "seed": seed, "trials": 8, "epochs": 30, "workers": 2}
    for project in (whole, killed):
        project.sweep(**keys, params={"lr": {"float": [1e-4, 1e-3], "log": True}})
    whole.run()

    def progress():
        return {path.name for path in killed.study.glob("trials/*/checkpoints/epoch*")}

    kills = kill_until_finished(killed, seed, longest_wait=0.3, progress=progress)
    columns = ["trial", "epoch", "loss", "val_loss"]
    pd.testing.assert_frame_equal(killed.history[columns], whole.history[columns], rtol=1e-3)
    for one, other in zip(sweep.load(killed.study), sweep.load(whole.study), strict=True):
        for name, weights in one.weights().items():
            np.testing.assert_allclose(weights, other.weights()[name], atol=1e-3)
    return kills


if __name__ == "__main__":
    kind = sys.argv[1] if sys.argv[1:] else "function"
    soak = {each.__name__: each for each in (function, scheduler, model)}[kind]
    wanted, kills = int(sys.argv[2]) if sys.argv[2:] else 1000, 0
    for seed in itertools.count():
        with (
            tempfile.TemporaryDirectory() as root,
            closing(Project(Path(root, "whole"))) as whole,
            closing(Project(Path(root, "killed"))) as killed,
        ):
            kills += soak(whole, killed, seed)
        print(f"{seed + 1} studies right after {kills} kills", flush=True)
        if kills >= wanted:
            break

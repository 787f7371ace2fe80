"""gpu.py's checks that a killed study ends as an unbroken one does."""

import json
import subprocess
import time
from contextlib import suppress

import numpy as np
import psutil
from gpu_phases import JOURNAL
from peers import sweep_command, timed


def wide_stack_resumes(study, folder):
    """Each loss must agree to 1%. The rates are low, so that rounding is not magnified."""
    rates = {"lr": {"float": [1e-5, 1e-4], "log": True}, "dropout": {"float": [0.1, 0.5]}}
    resumed, losses, weights = _twins(study("mlp", 256, rates, epochs=12), folder)
    passes = resumed > 1 and losses < 0.01
    _show("A wide stack", passes, resumed, losses, weights)
    return passes


def resumes_exactly(study, folder):
    """With `stack: 1`, no bit may differ."""
    keys = study("cnn", 2, {"filters": 8, "units": 32, "dropout": 0.25}, epochs=12, stack=1)
    resumed, losses, weights = _twins(keys, folder)
    passes = resumed > 0 and losses == weights == 0
    _show("Bit for bit, with stack: 1", passes, resumed, losses, weights)
    return passes


def _show(name, passes, resumed, losses, weights):
    print(f"{name}, killed and resumed: {'right' if passes else 'WRONG'}")
    print(f"  Trials that went on from a checkpoint: {resumed}")
    print(
        f"  Largest gaps from an unbroken study: {losses:.2g} of a loss, {weights:.2g} in a weight"
    )


def _twins(keys, folder):
    """Runs a study whole, and again with a kill. Gives the number of trials that were resumed, and
    the largest differences: a loss's as a share of it, and a weight's.
    """
    import sweep

    def command(name, cache):
        run = sweep_command(folder / name, **keys, score="last")
        return ["env", f"JAX_COMPILATION_CACHE_DIR={folder / cache}", *run]

    timed(command("whole", "cache 1"), folder / "whole")
    _kill_partway(command("killed", "cache 2"), folder / "killed")
    timed(command("killed", "cache 3"), folder / "killed")
    starts = [event for event in _events(folder / "killed") if event["event"] == "start"]
    whole, killed = (sweep.load(folder / name / "runs/s") for name in ("whole", "killed"))
    ours, theirs = (
        s.history.set_index(["trial", "epoch"])[["loss", "val_loss"]] for s in (killed, whole)
    )
    assert len(ours) == len(theirs) == keys["trials"] * keys["epochs"], "epochs are missing"
    gaps = [
        np.abs(found - wanted).max()
        for one, other in zip(killed, whole, strict=True)
        for found, wanted in zip(one.weights().values(), other.weights().values(), strict=True)
    ]
    losses = np.abs((ours / theirs).to_numpy() - 1).max()
    return sum(event["epoch"] > 0 for event in starts), losses, np.max(gaps)


def _kill_partway(command, folder):
    """Kills all of a run's processes once a trial has reported its third epoch."""
    with (folder / "output.log").open("wb") as log:
        run = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    while not any(e["event"] == "epoch" and e["epoch"] >= 3 for e in _events(folder)):
        assert run.poll() is None, (folder / "output.log").read_text()
        time.sleep(0.005)
    family = [run, *run.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, 10)


def _events(folder):
    journal = folder / JOURNAL
    return map(json.loads, journal.read_text().split("\n")[1:-1] if journal.exists() else [])

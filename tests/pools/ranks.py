"""What the tests of `nodes` share."""

import re
import textwrap

import pytest
from ruamel.yaml import YAML
from support import REPOSITORY

# Each rank counts in steps of its own, and checks that it was given its own part of the checkpoint.
# BODY runs at the start of each epoch, and SAVING in the middle of each save.
SHARDED = """
import json, os, time
from pathlib import Path

HERE, AT_IMPORT = Path(__file__).parent, dict(os.environ)

def once(name):
    is_first = not (HERE / name).exists()
    (HERE / name).touch()
    return is_first

def train(trial):
    (HERE / f"pid-{os.getpid()}").touch()
    x, part = trial.params["x"], f"part-{trial.rank}"
    total = int((trial.checkpoint / part).read_text()) if trial.checkpoint else 0
    assert total == trial.epoch * (trial.rank + 1)

    def save(folder):
        with open(folder / part, "w") as file:
            SAVING
            file.write(str(total))

    for epoch in trial.epochs():
        total += trial.rank + 1
        metrics = {"loss": (x - 1) ** 2 + 1 / epoch + 100 * trial.rank, "total": total}
        BODY
        with open(HERE / "trained.txt", "a") as file:
            file.write(f"{trial.number} {epoch} {trial.rank}\\n")
        trial.report(metrics, save=save)
    if trial.rank == 0:
        trial.report({"test": 1})
"""


def sharded(project, body="pass", saving="pass", **keys):
    code = SHARDED.replace("BODY", textwrap.indent(textwrap.dedent(body), " " * 8).strip())
    project.counter(**{"nodes": 2, "params": {"x": [0]}} | keys)
    project.write("train.py", code.replace("SAVING", saving))
    return project


def hold(epoch):
    """A body that waits at that epoch until the file `go` exists."""
    return f"""
        while epoch == {epoch} and not (HERE / "go").exists():
            (HERE / f"held-{{os.getpid()}}").touch()
            time.sleep(0.02)
    """


def held(project):
    return pids(project, "held")


def pids(project, kind="pid"):
    return [int(path.name.partition("-")[2]) for path in project.root.glob(f"{kind}-*")]


def assert_whole(project, trials):
    """Each trial has the chief's figures for each of three epochs, once."""
    history = project.history
    assert list(project.results.status) == ["complete"] * trials
    assert sorted(history.epoch) == sorted([1, 2, 3] * trials)
    assert (history.total == history.epoch).all()


# Wraps the function of another file. A trial with a `fault` loses a rank, once, in its third epoch.
FAULTY = """
import os
from pathlib import Path

from MODULE import train as plain

def train(trial):
    fault, report, mark = trial.params["fault"], trial.report, trial.dir / "killed"

    def die(*moments):
        if fault in moments and trial.rank == (fault in ("other", "saving")) and not mark.exists():
            mark.touch()
            victim = trial.dir / f"pid-{2 if fault == 'server' else trial.rank}"
            os.kill(int(victim.read_text()), 9)

    def report_or_die(metrics, save, **options):
        is_due = trial.epoch == 2
        report(metrics, lambda folder: (save(folder), is_due and die("saving")), **options)
        if trial.epoch == 2:
            die("chief", "other", "server")  # while the rest are in a collective

    trial.report = report_or_die
    (trial.dir / f"pid-{trial.rank}").write_text(str(os.getpid()))
    (trial.dir / f"address-{trial.rank}").write_text(os.environ.get("MASTER_ADDR", ""))
    return plain(trial)
"""
FAULTS = ["none", "chief", "other", "saving"]


def example(name):
    """A file of docs/distributed.md."""
    page = (REPOSITORY / "docs/distributed.md").read_text()
    return re.search(rf"\n(# {name}\n.*?)```", page, re.DOTALL)[1]


def run_example(project, name, code=None, faults=FAULTS, **keys):
    """Trains an example once for each of `faults`, and gives each one's objective by epoch."""
    project.write(f"{name}.py", code or example(f"{name}.py"))
    project.write("faulty.py", FAULTY.replace("MODULE", name))
    project.keys = YAML(typ="safe").load(example(f"{name}.yaml"))
    fixed = {"function": "faulty.py:train", "sampler": "grid", "trials": None}
    project.sweep(params={"lr": 0.05, "fault": faults}, **fixed | keys).run("--fresh")
    history = project.history.sort_values("epoch")
    assert list(project.results.status) == ["complete"] * len(faults)
    crashes = [event["trial"] for event in project.events("end") if event.get("crashed")]
    assert sorted(crashes) == [n for n, fault in enumerate(faults) if fault != "none"]
    resumed = [event["epoch"] for event in project.events("start") if event["attempt"] > 1]
    assert resumed == [2] * len(crashes)
    return [list(rows[project.keys["minimize"]]) for _, rows in history.groupby("trial")]


def assert_equal_and_learning(curves, alone):
    assert len(alone) == 4 and alone[-1] < alone[0]
    assert curves == [curves[0]] * len(curves)
    assert curves[0] == pytest.approx(alone, rel=1e-4)

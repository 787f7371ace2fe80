"""A project in a temporary folder, driven through the real command line."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

REPOSITORY = Path(__file__).parent.parent

# Its loss depends on state that only a checkpoint carries, so a wrong resume shows in the metrics.
# `body` runs at the start of each epoch. Every epoch that trains leaves a line in trained.txt.
COUNTER = """
import json, os, random, signal, subprocess, sys, time
from pathlib import Path

HERE = Path(__file__).parent

def once(name):
    try:
        (HERE / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

def train(trial):
    total = float((trial.checkpoint / "total").read_text()) if trial.checkpoint else 0.0
    x = trial.params.get("x", 0)
    for epoch in trial.epochs():
        total += random.Random(f"{x} {epoch} {trial.seed}").random()
        metrics = {"loss": (x - 1) ** 2 + 1 / epoch, "total": total}
        BODY
        with open(HERE / "trained.txt", "a") as file:
            file.write(f"{trial.number} {epoch}\\n")
        trial.report(metrics, save=lambda folder: (folder / "total").write_text(repr(total)))
"""


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.study = self.root / "runs" / "s"
        self.keys = {}
        self.python = sys.executable
        self._started = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def sweep(self, **keys):
        """Writes s.yaml, keeping earlier keys. None removes one."""
        self.keys = {k: v for k, v in {**self.keys, **keys}.items() if v is not None}
        self.write("s.yaml", "".join(f"{k}: {json.dumps(v)}\n" for k, v in self.keys.items()))
        return self

    def counter(self, body="pass", **keys):
        """A small resumable `function` trainer, on a grid of four unless `keys` say otherwise."""
        indented = textwrap.indent(textwrap.dedent(body).strip(), " " * 8).strip()
        self.write("train.py", COUNTER.replace("BODY", indented))
        defaults = {
            "function": "train.py:train",
            "minimize": "loss",
            "sampler": "grid",
            "epochs": 3,
            "workers": 2,
            "params": {"x": [0, 1, 2, 3]},
        }
        return self.sweep(**{**defaults, **self.keys, **keys})

    def start(self, *arguments, env=None):
        """Starts `sweep ARGUMENTS`, by default `run s.yaml`, with both outputs in stdout."""
        process = subprocess.Popen(
            self.command(self.python, "-m", "sweep", *(arguments or ("run", "s.yaml"))),
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def command(self, *words):
        return list(map(str, words))

    def cli(self, *arguments, expect=0, env=None, timeout=300):
        process = self.start(*arguments, env=env)
        output = process.communicate(timeout=timeout)[0]
        assert process.returncode == expect, output
        return output

    def run(self, *flags, **options):
        return self.cli("run", "s.yaml", *flags, **options)

    @property
    def results(self):
        return self._table("results")

    @property
    def history(self):
        return self._table("history")

    def _table(self, name):
        # Given a path, pyarrow opens it twice, and a run may replace the file in between.
        with (self.study / f"{name}.parquet").open("rb") as file:
            return pd.read_parquet(file)

    def events(self, kind=None):
        journal = self.study / "journal.jsonl"
        lines = journal.read_text().split("\n")[1:-1] if journal.exists() else []
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def trained(self):
        """Each (trial, epoch) that the counter trained, repeats included."""
        path = self.root / "trained.txt"
        lines = path.read_text().splitlines() if path.exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def require(available, what):
    """Skips for want of a system package, except in CI, which must install it."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def without_tensorflow(backend, *files):
    """Runs these files of tests with Keras on `backend`, in a process that has no TensorFlow."""
    code = "import sys, pytest; sys.modules['tensorflow'] = None; sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "-q", "-p", "no:cacheprovider", *files]
    environment = os.environ | {"KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run(command, cwd=REPOSITORY / "tests", env=environment, check=True)


def own_mounts():
    """What to put before a command so that it can mount file systems that only it sees."""
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    works = shutil.which("unshare") and not subprocess.run([*unshare, "true"]).returncode
    require(works, "unshare")
    return unshare

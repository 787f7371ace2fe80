"""Kills a study at seeded random instants, then compares it with one never interrupted."""

import os
import random
import signal
import time
from contextlib import suppress

import pandas as pd
import psutil
from support import is_alive, wait_until

import sweep

TIMELESS = ["trial", "status", "score", "best_epoch", "epochs", "seed", "dir", "x", "loss", "total"]


def assert_same_study(project, reference):
    pd.testing.assert_frame_equal(project.results[TIMELESS], reference.results[TIMELESS])
    pd.testing.assert_frame_equal(
        project.history.drop(columns="seconds"), reference.history.drop(columns="seconds")
    )
    folders = sorted(f"trials/{path.name}" for path in (project.study / "trials").iterdir())
    assert folders == sorted(project.results["dir"])
    for trial in sweep.load(project.study):
        assert float((trial.checkpoint / "total").read_text()) == trial.metrics["total"]


def kill_until_finished(project, seed, longest_wait, progress=None):
    """Returns the number of kills. Most land while trials train; some during start-up.

    `progress()` gives something that changes as trials train: by default, the counter's epochs.
    """
    chance, kills, progress = random.Random(seed), 0, progress or project.trained
    while True:
        before, process = progress(), project.start()
        if chance.random() < 0.85:
            wait_until(lambda: progress() != before or process.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, longest_wait))
        else:
            time.sleep(chance.uniform(0, 0.6))
        if process.poll() is not None:
            assert process.returncode == 0, process.stdout.read()
            return kills
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        # Half the time the coordinator dies alone, and half the time everything dies at once.
        for pid in [process.pid, *(family if chance.random() < 0.5 else [])]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.communicate(timeout=30)
        wait_until(lambda: not any(map(is_alive, family)), 5)  # noqa: B023
        kills += process.returncode == -signal.SIGKILL

"""How soon a run obeys `add` and `stop`, and what the other commands cost: steering.py

Each is timed on a study of 20 trials and on one of 10,000, whose trainer saves a small checkpoint.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from peers import sweep_command, timed

import sweep
from sweep.store.journal import JournalReader

SWEEP = [sys.executable, "-m", "sweep"]
TRAINER = """
import random, time
from pathlib import Path

def train(trial):
    luck, is_slow = random.Random(trial.seed).random(), trial.params["x"] > 1
    for epoch in trial.epochs():
        while is_slow and Path(__file__).with_name("hold").exists():
            time.sleep(0.02)
        trial.report(trial.params["x"] + luck, save=lambda folder: (folder / "w").write_text("w"))
"""
COMMANDS = (
    *("status s.yaml", "confirm s.yaml", "best s.yaml", "add s.yaml x=0.5", "list"),
    *("report s.yaml", "clean s.yaml", "clean s.yaml --yes"),
)
KEYS = {"function": "f.py:train", "minimize": "loss", "sampler": "random", "epochs": 3}


def seconds_to_obey(folder):
    """From `study.add` and `study.stop` returning until the journal has the outcome."""
    (folder / "hold").touch()
    keys = {"dir": folder / "runs/s", "quiet": True}
    study, reader = sweep.load(keys["dir"]), JournalReader(keys["dir"] / "journal.jsonl")
    study.add(x=2)  # which keeps the run going
    run = threading.Thread(target=sweep.run, args=[folder / "s.yaml"], kwargs=keys)
    run.start()
    while reader.catch_up().trials[-1].status != "running":
        time.sleep(0.05)

    def wait_for(is_done):
        began = time.perf_counter()
        while not is_done(reader.catch_up().trials):
            time.sleep(0.005)
        return time.perf_counter() - began

    delays = []
    for index in range(10):
        count = len(reader.state.trials)
        study.add(x=1.1 + index / 100)
        delays.append(wait_for(lambda trials, count=count: len(trials) > count))
        study.stop(count)
        delays.append(wait_for(lambda trials, count=count: trials[count].is_stopped))
    (folder / "hold").unlink()
    run.join()
    return delays


def measure(folder, trials):
    command = sweep_command(folder, trials=trials, params={"x": {"float": [0, 1]}}, **KEYS)
    (folder / "f.py").write_text(TRAINER)
    print(f"{trials:,} trials: run {timed(command, folder):.2f} s")
    sweep_command(folder, trials=trials, params={"x": {"float": [0, 2]}}, **KEYS)
    delays = seconds_to_obey(folder)
    print(f"  obeyed after {median(delays):.2f} s, and at most {max(delays):.2f} s")
    for words in COMMANDS:
        print(f"  {words}: {timed([*SWEEP, *words.split()], folder):.2f} s")


if __name__ == "__main__":
    for size in (20, 10_000):
        with tempfile.TemporaryDirectory() as root:
            measure(Path(root), size)

"""Where a run's time went, from when each line of its journal appeared."""

import json
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from os import environ

from peers import timed

JOURNAL = "runs/s/journal.jsonl"


def timed_in_phases(command, folder):
    """The seconds that a `sweep run` takes in `folder`, and lines that divide them up."""
    journal, sizes, is_done = folder / JOURNAL, [], False
    with ThreadPoolExecutor(1) as background, _sampling_gpu() as busy:
        run = background.submit(timed, command, folder)
        while not is_done:
            is_done = bool(wait([run], 0.02).done)
            sizes.append((time.perf_counter(), journal.stat().st_size if journal.exists() else 0))
    seconds = run.result()
    began, firsts, running, most, end, last = sizes[-1][0] - seconds, {}, 0, 0, 0, 0
    for line in journal.read_bytes().splitlines(keepends=True):
        kind, end = json.loads(line).get("event"), end + len(line)
        firsts.setdefault(kind, end)
        last = end if kind == "end" else last
        running += (kind == "start") - (kind == "end")
        most = max(most, running)
    phases = {
        "starting the coordinator": firsts["run"],
        "starting a worker: imports, the data and the device": firsts["start"],
        "building, compiling and the first epoch": firsts["epoch"],
        f"the other epochs; most trials at once: {most}": last,
    }
    ends = {name: next(t for t, size in sizes if size >= end) for name, end in phases.items()}
    lines = []
    for name, ended in (ends | {"the tables, and leaving": sizes[-1][0]}).items():
        lines.append(f"{ended - began:5.1f} s {name}")
        began = ended
    if busy:
        lines.append(f"The GPU was busy {statistics.mean(busy):.0f}% of the time.")
    return seconds, lines


@contextmanager
def _sampling_gpu():
    """Gives a list that afterwards holds the GPU's use in percent, if nvidia-smi reports it."""
    busy, gpu = [], environ.get("CUDA_VISIBLE_DEVICES")
    if not (gpu and shutil.which("nvidia-smi")):
        yield busy
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=250"]
    sampler = subprocess.Popen(["nvidia-smi", f"--id={gpu}", *query], stdout=subprocess.PIPE)
    try:
        yield busy
    finally:
        sampler.terminate()
        busy += [int(word) for word in sampler.communicate()[0].split() if word.isdigit()]

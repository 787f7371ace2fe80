"""What the views cost: their share of the headline run, and a report of 10,000 trials.

python tests/benchmarks/views.py
"""

import os
import pty
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS


def run_with_timed_views(folder):
    """Two runs differ by more than the views cost, so their processor time is summed instead."""
    began, spent = time.perf_counter(), []
    import sweep
    from sweep.views.terminal import RunView

    def timed(method):
        def call(*arguments):
            before = time.thread_time()
            method(*arguments)
            spent.append(time.thread_time() - before)

        return call

    for name in ("say", "show", "close", "summarize"):
        setattr(RunView, name, timed(getattr(RunView, name)))
    sweep.run(WORKLOADS["logreg"], dir=folder)
    seconds = time.perf_counter() - began
    print(f"{sum(spent):.3f} s of {seconds:.1f} s, {sum(spent) / seconds:.1%}", file=sys.stderr)


def measure_run(folder, output):
    ours, theirs = pty.openpty() if output == "terminal" else os.pipe()
    environment = {**os.environ, "TERM": "xterm-256color"}
    command = [sys.executable, __file__, folder / output]
    print(f"Views in a {output}: ", end="", flush=True)
    with subprocess.Popen(command, stdout=theirs, env=environment):
        os.close(theirs)
        try:
            while os.read(ours, 65536):
                pass
        except OSError:  # how a terminal says that the other end has closed
            pass


def measure_report(folder):
    sys.path.append(str(Path(__file__).parent.parent))
    from made_studies import make_study

    def loss(params, epoch, _):
        return abs(params["lr"] - 0.1) + params["l2"] + 1 / epoch

    make_study(folder, loss, trials=10_000, epochs=10, params=WORKLOADS["logreg"]["params"])
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "sweep", "report", folder], check=True)
    seconds, size = time.perf_counter() - began, (folder / "report.html").stat().st_size
    print(f"A report of 10,000 trials of 10 epochs: {seconds:.1f} s, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_with_timed_views(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for kind in ("pipe", "terminal"):
                measure_run(Path(scratch), kind)
            measure_report(Path(scratch, "large"))

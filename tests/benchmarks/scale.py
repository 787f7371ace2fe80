"""How busy many workers are kept, and the most that one coordinator can take in.

python tests/benchmarks/scale.py [WORKERS]

The ceilings divide the work by the CPU time that the coordinator, or Dask's scheduler, spent on
it. That is the rate at which the process would fill one core. The rate reached is lower where the
workers compete with it for this machine's cores.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager

import psutil
from distributed import Client
from peers import on_loopback_only

import sweep

DASK_WORKERS = 4
ROUNDS = 8  # of one-second trials on each worker


def sleep_a_second(trial):
    began = time.time()
    time.sleep(1)
    return {"loss": trial.params["x"], "began": began, "ended": time.time(), "worker": os.getpid()}


def return_at_once(trial):
    return trial.params["x"]


def report_at_once(trial):
    for epoch in trial.epochs():
        trial.report({"loss": 1 / epoch, "val_loss": 2 / epoch, "accuracy": 1 - 1 / epoch})


def report_in_turn(trial):
    for epoch in trial.epochs():
        time.sleep(0.02)
        trial.report({"loss": 1 / epoch})


def run(function, client, **keys):
    space = {"x": {"float": [0, 1]}, "y": {"float": [0, 1]}}
    keys = {"minimize": "loss", "sampler": "random", "params": space, "gpus": 0, **keys}
    with tempfile.TemporaryDirectory() as folder:
        study = sweep.run({"function": function, "dir": folder, **keys}, client=client, quiet=True)
        assert set(study.results.status) == {"complete"}
        return study.results


def busy_share(client, workers, sampler):
    """From when every worker has begun its first trial until the last trial begins."""
    trials = run(sleep_a_second, client, workers=workers, trials=workers * ROUNDS, sampler=sampler)
    assert trials.worker.nunique() == workers
    start, end = trials.groupby("worker").began.min().max(), trials.began.max()
    busy = trials.ended.clip(start, end) - trials.began.clip(start, end)
    return busy.sum() / (workers * (end - start))


def rates(count, function, client, scheduler, **keys):
    """Start-up is included, so these err on the low side."""
    processes = {"coordinator": psutil.Process(), **({"scheduler": scheduler} if client else {})}
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    began = time.perf_counter()
    run(function, client, **{"workers": 8, **keys})
    figures = [f"{count / (time.perf_counter() - began):7,.0f} reached"]
    for name, process in processes.items():
        figures.append(f"{count / (sum(process.cpu_times()[:2]) - before[name]):7,.0f} {name}")
    return "  ".join(figures)


@contextmanager
def dask_cluster(workers):
    address, quiet = "tcp://127.0.0.1:8786", subprocess.DEVNULL
    common = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    dask_worker = f"worker {address} --no-nanny --nthreads {-(-workers // DASK_WORKERS)}"
    with ExitStack() as stack:
        started = []
        for role in ("scheduler", *[dask_worker] * DASK_WORKERS):
            command = [sys.executable, "-m", "dask", *role.split(), *common.split()]
            started.append(stack.enter_context(subprocess.Popen(command, stderr=quiet)))
            stack.callback(started[-1].kill)
        with Client(address) as client:
            client.wait_for_workers(DASK_WORKERS)
            yield client, psutil.Process(started[0].pid)


def measure(place, workers, client=None, scheduler=None):
    for sampler in ("random", "tpe"):
        busy = busy_share(client, workers, sampler)
        print(f"{place}: {workers} workers, {sampler}: {busy:.1%} busy")
    on = (client, scheduler)
    print(f"{place}: reports/s ", rates(40_000, report_at_once, *on, trials=16, epochs=2500))
    # Reports that come one by one, as real ones do, share no message and so cost more each.
    paced = {"workers": 16, "trials": 16, "epochs": 200}
    print(f"{place}: lone reports/s", rates(3200, report_in_turn, *on, **paced))
    print(f"{place}: trials/s  ", rates(1500, return_at_once, *on, trials=1500), flush=True)


def main(workers):
    logging.getLogger("distributed").setLevel(logging.ERROR)
    measure("local", workers)
    print(
        "local: TPE trials/s", rates(1000, return_at_once, None, None, trials=1000, sampler="tpe")
    )
    with dask_cluster(workers) as cluster:
        measure("Dask", workers, *cluster)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        main(int(sys.argv[2]) if sys.argv[2:] else 64)
    else:
        inside = [sys.executable, __file__, "--inside", *sys.argv[1:]]
        sys.exit(subprocess.call(on_loopback_only(inside)))

"""How good the search is for the trials and epochs that it spends: search_quality.py DATA

It counts budget and never time, so a busy machine changes nothing. Our side is the real planner and
schedulers, with workers on a simulated clock. Run N of a figure has seed N and the next task in
turn. Each run's curve is kept in DATA/curves, so the command carries on where it stopped.
docs/search.md says what DATA holds and what the peers need.
"""

import argparse
import json
import math
import random
import sys
import warnings
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import search_peers
import search_tasks
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "search"))


class Work(NamedTuple):
    title: str
    task: object  # from the data's folder and the run's number to a Task
    tasks: int  # how many take turns
    budget: int
    peers: tuple = ("optuna-tpe",)
    in_epochs: bool = False


SLOW = ("optuna-gp", "hebo")
OURS = ("tpe", "nsga2")  # what `auto` could hand over to
WORKS = {
    "lcbench": Work("100 trials, LCBench", search_tasks.lcbench, 8, 100),
    "fcnet": Work("100 trials, FCNet", search_tasks.fcnet, 4, 100),
    "lcbench-50": Work("50 trials, LCBench", search_tasks.lcbench, 8, 50, SLOW),
    "fcnet-50": Work("50 trials, FCNet", search_tasks.fcnet, 4, 50, SLOW),
    "lcbench-epochs": Work(
        "1,000 epochs, LCBench", search_tasks.lcbench, 8, 1000, ("optuna-tpe", "cqr"), True
    ),
    "taskset-epochs": Work(
        "1,000 epochs, TaskSet", search_tasks.taskset, 6, 1000, ("optuna-tpe", "cqr"), True
    ),
    "conditional": Work("100 trials, conditional", search_tasks.conditional, 1, 100),
    "categorical": Work("100 trials, categorical", search_tasks.categorical, 3, 100),
    "noisy": Work("100 trials, noisy", search_tasks.noisy, 8, 100),
    "flat": Work("100 trials, flat", search_tasks.flat, 8, 100),
    "wide": Work("100 trials, 30 parameters", search_tasks.wide, 8, 100),
    "valleys": Work("100 trials, 30 parameters, made up", search_tasks.valleys, 3, 100),
    "trade-off": Work("100 trials, two objectives", search_tasks.trade_off, 8, 100, OURS),
    "trade-off-long": Work("600 trials, two objectives", search_tasks.trade_off, 8, 600, OURS),
    "wide-long": Work("600 trials, 30 parameters", search_tasks.wide, 8, 600, ("tpe",)),
}
STACKS = (("auto", 12), ("auto", 24), ("auto", 48), ("tpe", 24))
PEERS = {
    "optuna-tpe": search_peers.Optuna,  # with Hyperband, where the budget is in epochs
    "optuna-gp": partial(search_peers.Optuna, sampler="GPSampler"),
    "hebo": search_peers.Hebo,
    "cqr": search_peers.Cqr,
}


class Spent(Exception):
    pass


class Training:
    """Gives a search its losses, and notes after each the true regret of the best that it saw.

    With a second objective, that is the mean of the regrets within five limits on size.
    """

    def __init__(self, task, budget, seed):
        self._task, self._budget, self._random = task, budget, random.Random(seed)
        limits = (0.2, 0.4, 0.6, 0.8, math.inf) if task.size else (math.inf,)
        self._bests = dict.fromkeys(limits, (math.inf, task.median))
        self._curves, self.regrets = {}, []

    def __call__(self, params, trial, epoch):
        return self.metrics(params, trial, epoch)["loss"]

    def metrics(self, params, trial, epoch):
        task = self._task
        if trial not in self._curves:
            self._curves[trial] = task.curve(params)
        loss, size = self._curves[trial][epoch - 1], task.size(params) if task.size else 0
        seen = loss + self._random.gauss(0, task.noise)
        for limit in (limit for limit in self._bests if size <= limit):
            self._bests[limit] = min(self._bests[limit], (seen, loss))
        self.regrets.append(fmean(task.regret(true) for _, true in self._bests.values()))
        if len(self.regrets) == self._budget:
            raise Spent
        return {"loss": seen, "size": size}


def search(data, work, contender, workers, run):
    """The regret after each unit of budget. Ours are named `SAMPLER` or `SAMPLER-stack-WIDTH`."""
    task = work.task(data, run)
    task = task if work.in_epochs else task.trained_in_full()
    train = Training(task, work.budget, run)
    with suppress(Spent), warnings.catch_warnings(action="ignore"):
        if contender in PEERS:
            search_peers.drive(PEERS[contender](task, run), train, workers)
        else:
            from simulation import Simulation

            sampler, _, width = contender.partition("-stack-")
            keys = {"params": task.space, "sampler": sampler, "seed": run, "trials": work.budget}
            if work.in_epochs:
                keys |= {"scheduler": "asha", "epochs": task.epochs}
            if width:
                keys["stack"] = int(width) if width.isdigit() else width
                keys["may_differ_in_stack"] = frozenset(task.space)
            if task.size:
                keys["minimize"] = ["loss", "size"]
            Simulation(lambda p, _, epoch: train.metrics(p, repr(p), epoch), **keys).run(workers)
    return train.regrets


def curves(data, name, contender, workers, runs=0):
    """The curves that are kept, after making those that the first `runs` lack."""
    path = data / "curves" / f"{name}.{contender}.{workers}.jsonl"
    path.parent.mkdir(exist_ok=True)
    kept = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    for run in range(len(kept), runs):
        kept.append(search(data, WORKS[name], contender, workers, run))
        with path.open("a") as file:
            print(json.dumps(kept[-1]), file=file)
    return np.array(kept)


def saving(ours, theirs):
    """The budget of mean curve `theirs` over what `ours` needs to equal its final regret.

    If ours never does, the ratio is below 1: what theirs needs to equal ours, over the budget.
    """
    target = max(ours[-1], theirs[-1])
    return (np.argmax(theirs <= target) + 1 if ours[-1] > theirs[-1] else len(theirs)) / (
        np.argmax(ours <= target) + 1
    )


def compare(ours, theirs, tasks):
    """Cells for both final regrets and the saving, with its 90% interval by the bootstrap."""
    # Each task weighs the same on both sides, however many runs a slow peer has.
    tasks_run, generator = range(min(tasks, len(ours), len(theirs))), np.random.default_rng(0)

    def mean(runs):
        return np.mean([runs[task::tasks].mean(0) for task in tasks_run], 0)

    def resampled(runs):
        if len(runs) < 3 * tasks:  # too few of each task to show their spread
            return generator.choice(runs, len(runs)).mean(0)
        groups = (runs[task::tasks] for task in tasks_run)
        return np.mean([generator.choice(group, len(group)).mean(0) for group in groups], 0)

    savings = [saving(resampled(ours), resampled(theirs)) for _ in range(1000)]
    low, high = np.percentile(savings, [5, 95])
    return [
        f"{mean(theirs)[-1]:.1%} ({len(theirs)})",
        f"{mean(ours)[-1]:.1%} ({len(ours)})",
        f"{saving(mean(ours), mean(theirs)):.1f}x ({low:.1f} to {high:.1f})",
    ]


def show_savings(data, name, workers, runs):
    work = WORKS[name]
    # The first 50 trials of a study of 100 are those of a study of 50.
    ours = curves(data, name.removesuffix("-50"), "auto", workers, runs)
    for peer in work.peers if len(ours) else ():
        if len(theirs := curves(data, name, peer, workers, runs)):
            cells = compare(ours[:, : work.budget], theirs, work.tasks)
            print(f"| {work.title} | {peer} | {workers} | {' | '.join(cells)} |", flush=True)


def show_stacks(data, runs):
    print("\n| Search | In flight | Regret at 48 trials | At 96 |\n|---|---|---|---|")
    for sampler, width in STACKS:
        if len(regrets := curves(data, "lcbench", f"{sampler}-stack-{width}", 1, runs)):
            means, errors = regrets.mean(0), 1.645 * regrets.std(0) / len(regrets) ** 0.5
            cells = " | ".join(f"{means[at]:.1%} ± {100 * errors[at]:.1f}" for at in (47, 95))
            print(f"| `{sampler}` ({len(regrets)}) | {width} | {cells} |", flush=True)


def main():
    names = [*WORKS, "stacks"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=104, help="0 shows only what is kept")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    print("| Work | Against | Workers | Its regret (runs) | Ours | Budget saved |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for name, workers in product(WORKS, arguments.workers):
            if name in arguments.only:
                show_savings(arguments.data, name, workers, arguments.runs)
        if "stacks" in arguments.only:
            show_stacks(arguments.data, arguments.runs)


if __name__ == "__main__":
    main()

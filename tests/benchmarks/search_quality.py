"""How good the search is for the trials and epochs that it spends: search_quality.py [--seeds N]

It counts epochs and scores, never time, so a busy machine changes nothing. Every contender gets its
scores from the real engine and a built-in model, in this one process. Our side is the real planner
with workers on a simulated clock, which sees results as late as real workers and stacks show them.
Seeds vary the search. Every network starts from the same weights, so it is traced only once.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import optuna

from sweep.coordinator.run import create_setup
from sweep.spec.domains import Choice, canonical
from sweep.spec.file import read_sweep_file
from sweep.store.history import has_diverged
from sweep.trainers import model

sys.path.append(str(Path(__file__).parents[1] / "search"))
from simulation import Simulation

SPACE = {
    "batch_size": 100,
    "optimizer": ["sgd", "momentum", "adagrad", "adam"],
    "lr": {"float": [1e-4, 3], "log": True},
    "l2": {"float": [1e-7, 1e-1], "log": True},
    "momentum": {"float": [0.5, 0.99], "when": {"optimizer": "momentum"}},
}
EQUAL_TRIALS = {"data": "digits", "minimize": "val_loss", "trials": 64, "epochs": 6}
EQUAL_EPOCHS = {"data": "digits", "maximize": "val_accuracy", "trials": 81, "epochs": 27}
RUNGS = (1, 3, 9, 27)


class Curve:
    """Stands in for a trial: what the engine needs of one, and the reports so far."""

    seed = step = 0

    def __init__(self, params, folder):
        self.params, self.dir = params, folder
        self.reports, self.checkpoint, self.until = [], None, 0

    @property
    def epoch(self):
        return len(self.reports)

    @property
    def stopping(self):
        return self.epoch >= self.until

    def report(self, metrics, save, last):
        self.reports.append(metrics)
        if self.stopping:
            self.checkpoint = Path(tempfile.mkdtemp(dir=self.dir))
            save(self.checkpoint)

    def save_partway(self, step, save):
        pass


class Task:
    """A model, its data and a space. It trains only the epochs that somebody asks about."""

    def __init__(self, folder, **keys):
        self.keys, self._folder, self._curves = {"params": SPACE, **keys}, folder, {}
        file = read_sweep_file({**self.keys, "stack": 64, "dir": str(folder / "study")})
        self.spec, self._description = file.spec, model.describe(file)
        setup = create_setup(file, self._description, threads=1)
        model.preload(setup)
        self._trainer = model.create(setup)

    def train(self, points, until):
        """Trains these together as far as `until`, in stacks of those that stand at one epoch."""
        stacks = {}
        for params in points:
            curve = self._curve(params)
            if curve.epoch < until:
                curve.until = until
                stacks.setdefault(curve.epoch, []).append(curve)
        for stack in stacks.values():
            self._trainer.train(stack)

    def metrics(self, params, seed, epoch):
        return self._curve(params).reports[epoch - 1]

    def _curve(self, params):
        return self._curves.setdefault(canonical(params), Curve(params, self._folder))

    def ours(self, seed, workers=2, **edits):
        """The best score, and the epochs spent."""
        keys = {"function": None, "minimize": None, **self.keys, "seed": seed, **edits}
        study = Simulation(
            self.metrics, may_differ_in_stack=self._description.may_differ_in_stack, **keys
        )
        study.on_assignment = lambda a: self.train([m.params for m in a.trials], a.until)
        study.run(workers)
        scores = [study.state.score(trial) for trial in study.having("complete")]
        return self._best(scores), len(study.trained)

    def optuna(self, seed, epochs=None):
        """Plain sequential TPE: for `trials` trials, or with Hyperband until `epochs` are spent."""
        spec, scores, spent = self.spec, [], 0
        metric, stops = spec.objective.metric, RUNGS if epochs else [spec.epochs]

        def objective(trial):
            nonlocal spent
            params, values = spec.space.configuration(partial(suggest, trial)), []
            for epoch in range(1, spec.epochs + 1):
                # Hyperband stops a trial only at a rung, so no epoch is trained in vain.
                self.train([params], min(stop for stop in stops if stop >= epoch))
                metrics = self.metrics(params, seed, epoch)
                spent += 1
                if has_diverged(metrics, []):
                    raise optuna.TrialPruned
                values.append(metrics[metric])
                trial.report(metrics[metric], epoch)
                if epoch < spec.epochs and trial.should_prune():
                    break
            scores.append(self._best(values))
            if epoch < spec.epochs:
                raise optuna.TrialPruned
            return scores[-1]

        study = optuna.create_study(
            study_name=f"peer-{seed}",
            direction="maximize" if spec.maximize else "minimize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(1, spec.epochs)
            if epochs
            else optuna.pruners.NopPruner(),
        )
        # The peer may finish the trial that it has begun, and so overspend a little.
        while spent < epochs if epochs else len(study.trials) < spec.trials:
            study.optimize(objective, n_trials=1)
        return self._best(scores), spent

    def _best(self, scores):
        return (max if self.spec.maximize else min)(scores)


def suggest(trial, parameter):
    name, domain = parameter.name, parameter.domain
    if isinstance(domain, Choice):
        return trial.suggest_categorical(name, list(domain.values()))
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)


def show(name, outcomes):
    scores, epochs = zip(*outcomes, strict=True)
    low, median, high = np.percentile(scores, [25, 50, 75])
    cells = (f"{median:.4f}", f"{low:.4f} to {high:.4f}", f"{fmean(scores):.4f}")
    print(f"| {name} | {' | '.join(cells)} | {np.median(epochs):.0f} |", flush=True)


def heading(task):
    print(f"\n{task.spec.model} on {task.spec.data}, to {task.spec.objective}\n")
    print("| Search | Median | Quartiles | Mean | Epochs |\n|---|---|---|---|---|")


def at_equal_trials(task, seeds):
    heading(task)
    show("Optuna's TPE, one trial at a time", map(task.optuna, seeds))
    for stack in (1, "auto", 4, 32):
        show(f"`tpe`, 2 workers, `stack: {stack}`", [task.ours(s, stack=stack) for s in seeds])
    show("`random`", (task.ours(seed, sampler="random") for seed in seeds))


def at_equal_epochs(task, seeds):
    heading(task)
    show("`random`, every epoch", (task.ours(seed, sampler="random") for seed in seeds))
    show("`asha` with `random`", (task.ours(s, scheduler="asha", sampler="random") for s in seeds))
    show("`asha` with `tpe`", asha := [task.ours(seed, scheduler="asha") for seed in seeds])
    budgets = [epochs for _, epochs in asha]
    show("Optuna's TPE with Hyperband", map(task.optuna, seeds, budgets))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="doubled for the cheap first table")
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as folder:
        at_equal_trials(Task(Path(folder), model="logreg", **EQUAL_TRIALS), range(2 * seeds))
        at_equal_epochs(Task(Path(folder), model="mlp", **EQUAL_EPOCHS), range(seeds))


os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")
optuna.logging.set_verbosity(optuna.logging.ERROR)
if __name__ == "__main__":
    main()

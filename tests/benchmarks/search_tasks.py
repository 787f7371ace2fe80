"""The tasks of search_quality.py: public tables and surrogates of real training, and spaces made
from them. docs/search.md says whose they are, and how their folder is laid out.

A task's `curve(params)` gives the loss at each epoch. Regret is the share of the gap from the best
configuration to the median one.
"""

import json
import math
import pickle
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import joblib
import numpy as np

# Only these LCBench tasks are used, and the search was tuned on them.
LCBENCH = ("167168", "189873", "189906", "189354", "7593", "189908", "3945", "168330")
LCBENCH_SPACE = {
    "batch_size": {"int": [16, 512], "log": True},
    "learning_rate": {"float": [1e-4, 1e-1], "log": True},
    "momentum": {"float": [0.1, 0.99]},
    "weight_decay": {"float": [1e-5, 1e-1]},
    "num_layers": {"int": [1, 5]},
    "max_units": {"int": [64, 1024], "log": True},
    "max_dropout": {"float": [0.0, 1.0]},
}
FCNET_SPACE = {
    "activation_1": ["relu", "tanh"],
    "activation_2": ["relu", "tanh"],
    "batch_size": [8, 16, 32, 64],
    "dropout_1": [0.0, 0.3, 0.6],
    "dropout_2": [0.0, 0.3, 0.6],
    "lr": [5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1],
    "schedule": ["cosine", "const"],
    "units_1": [16, 32, 64, 128, 256, 512],
    "units_2": [16, 32, 64, 128, 256, 512],
}
CELL_SPACE = {f"edge_{i}": ["none", "skip", "conv_1", "conv_3", "pool"] for i in range(6)}
TASKSET_RANGES = {  # all on a log scale. The betas are searched as 1 - beta, as they were drawn
    "learning_rate": [1e-8, 10.0],
    "beta1": [1e-4, 1.0],
    "beta2": [1e-6, 1.0],
    "epsilon": [1e-10, 1e3],
    "l1": [1e-8, 10.0],
    "l2": [1e-8, 10.0],
    "linear_decay": [1e-7, 1e-4],
    "exponential_decay": [1e-6, 1e-3],
}


class Task(NamedTuple):
    space: dict  # as `params` in a sweep file
    curve: Callable
    best: float
    median: float
    epochs: int = 1
    noise: float = 0.0  # the deviation of what is added to a loss before the search sees it
    size: Callable | None = None  # a second objective, from 0 to 1, which is minimized too

    def regret(self, loss):
        return max(loss - self.best, 0) / (self.median - self.best)

    def trained_in_full(self):
        """The same task with no epochs to stop at: a trial gives only its best loss."""
        return self._replace(curve=lambda params: [min(self.curve(params))], epochs=1)


@cache
def _surrogate(data):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    codes = json.loads((data / "lcbench/encoding.json").read_text())["OpenML_task_id"]
    return onnxruntime.InferenceSession(data / "lcbench/model.onnx", options), codes


def _lcbench_errors(data, name, values):
    """The error in percent at epochs 2 to 52. The first is left out, since it looks untrained."""
    session, codes = _surrogate(data)
    rows = np.tile(np.float32([0, *values]), (51, 1))
    rows[:, 0] = range(2, 53)
    inputs = {"x_cat": np.full((51, 1), codes[name], np.int32), "x_cont": rows}
    return (100 - session.run(None, inputs)[0][:, 1]).tolist()


def _lcbench_ends(data, name):
    """The best and the median of 2,000 random points. The surrogate's own optima are too good."""
    random, columns = np.random.default_rng(0), []
    for domain in LCBENCH_SPACE.values():
        ends = domain.get("int") or domain["float"]
        if "log" in domain:
            column = np.exp(random.uniform(*np.log(ends), 2000))
        else:
            column = random.uniform(*np.add(ends, [-0.5, 0.5] if "int" in domain else 0), 2000)
        columns.append(column.round() if "int" in domain else column)
    losses = [min(_lcbench_errors(data, name, values)) for values in np.transpose(columns)]
    return min(losses), float(np.median(losses))


@cache
def _lcbench(data, name):
    def curve(params):
        return _lcbench_errors(data, name, [params[key] for key in LCBENCH_SPACE])

    ends = joblib.Memory(data / "cache", verbose=0).cache(_lcbench_ends)(data, name)
    return Task(LCBENCH_SPACE, curve, *ends, epochs=51)


def lcbench(data, run):
    return _lcbench(data, LCBENCH[run % len(LCBENCH)])


@cache
def _table(path, metric):
    """Each configuration's loss, as the mean of its seeds."""
    rows = pickle.loads(path.read_bytes())
    means = {key: sum(row[metric]) / len(row[metric]) for key, row in rows.items()}
    losses = means if metric == "val_loss" else {key: 100 - mean for key, mean in means.items()}
    return losses, min(losses.values()), float(np.median(list(losses.values())))


def _tabulated(folder, run, space, metric):
    files = sorted(folder.glob("*.pkl"))
    losses, best, median = _table(files[run % len(files)], metric)

    def curve(params):
        return [losses["".join(str(values.index(params[name])) for name, values in space.items())]]

    return Task(space, curve, best, median)


def fcnet(data, run):
    return _tabulated(data / "fcnet", run, FCNET_SPACE, "val_loss")


def categorical(data, run):
    """NAS-Bench-201: six choices of five operations, which have no order."""
    return _tabulated(data / "nasbench201", run, CELL_SPACE, "val_acc")


def _taskset_place(values):
    low, high = np.log(list(TASKSET_RANGES.values())).T
    return (np.log(values) - low) / (high - low)


@cache
def _taskset_curves(path):
    rows = json.loads(path.read_text())
    values = [[1 - r["hp"][n] if "beta" in n else r["hp"][n] for n in TASKSET_RANGES] for r in rows]
    curves = np.array([row["valid"]["loss"][1:] for row in rows], float)  # step 0 is untrained
    return _taskset_place(values), curves


def taskset(data, run, is_tuning=False):
    """A point gets the nearest curve not yet used. Every second task was kept out of tuning."""
    files = sorted((data / "taskset").glob("*.json"))[0 if is_tuning else 1 :: 2]
    places, curves = _taskset_curves(files[run % len(files)])
    is_used = np.zeros(len(places), bool)

    def curve(params):
        distances = ((places - _taskset_place([params[n] for n in TASKSET_RANGES])) ** 2).sum(1)
        is_used[row := np.where(is_used, math.inf, distances).argmin()] = True
        return curves[row].tolist()

    # A curve counts up to its first NaN, where training would stop.
    losses = np.where(np.isfinite(curves).cumprod(1), curves, math.inf).min(1)
    space = {name: {"float": ends, "log": True} for name, ends in TASKSET_RANGES.items()}
    return Task(space, curve, losses.min(), np.median(losses), epochs=50)


def noisy(data, run):
    """LCBench, with noise of a fifth of the gap."""
    task = lcbench(data, run)
    return task._replace(noise=(task.median - task.best) / 5)


def flat(data, run):
    """LCBench, where all but the configurations near the best have the same loss."""
    task = lcbench(data, run).trained_in_full()
    plateau = task.best + 0.3 * (task.median - task.best)
    return task._replace(curve=lambda params: [min(*task.curve(params), plateau)], median=plateau)


def trade_off(data, run):
    """LCBench, with the log of the network's size as a second objective."""

    def size(params):
        return math.log(params["num_layers"] * (params["max_units"] / 64) ** 2, 5 * 16**2)

    return lcbench(data, run)._replace(size=size)


def _part(data, run, params, prefix):
    """The regret on an LCBench task of the parameters with this prefix, or else with none."""
    task = lcbench(data, run)
    values = {name: params.get(prefix + name, params.get(name)) for name in LCBENCH_SPACE}
    return task.regret(min(task.curve(values)))


def conditional(data, run):
    """Three LCBench tasks with handicaps, as branches that have four parameters of their own."""
    branches, own = ["a", "b", "c"], ("learning_rate", "momentum", "weight_decay", "max_dropout")
    space = {"branch": branches} | {n: d for n, d in LCBENCH_SPACE.items() if n not in own}
    for branch in branches:
        space |= {f"{branch}_{n}": LCBENCH_SPACE[n] | {"when": {"branch": branch}} for n in own}

    def curve(params):
        index = branches.index(params["branch"])
        return [_part(data, run + index, params, f"{params['branch']}_") + (run + index) % 3 / 10]

    return Task(space, curve, 0, 1)


def wide(data, run):
    """30 parameters: four LCBench tasks of falling weight, and two that do nothing."""
    space = {f"p{part}_{name}": each for part in range(4) for name, each in LCBENCH_SPACE.items()}
    space |= {f"idle_{index}": {"float": [0.0, 1.0]} for index in range(2)}

    def curve(params):
        return [sum(_part(data, run + i, params, f"p{i}_") * 2 ** (3 - i) / 15 for i in range(4))]

    return Task(space, curve, 0, 1)


def valleys(data, run):
    """30 parameters that all matter, each best at a random place inside its range."""
    random = np.random.default_rng(run)
    centres, weights = random.uniform(0.05, 0.95, 30), random.uniform(0.2, 1, 30)
    # A parabola, a V or a well with flat surroundings.
    shape = (np.square, np.abs, lambda gaps: 1 - np.exp(-16 * gaps**2))[run % 3]
    space = {f"x{index}": {"float": [0.0, 1.0]} for index in range(30)}

    def curve(params):
        return [float(shape([params[name] for name in space] - centres) @ weights)]

    return Task(space, curve, 0, np.median(shape(random.random((2000, 30)) - centres) @ weights))

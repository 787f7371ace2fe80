"""Functions from files, scripts and notebooks: imports, output, seeds and fingerprints."""

import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweep import InputError
from sweep.spec.file import read_sweep_file
from sweep.trainers.function import describe


def test_imports_output_and_seeds(project):
    project.write("code/neighbour.py", "ONE = 1")
    project.write("code/package/inner.py", "TWO = 2")
    project.write(
        "code/t.py",
        """
        import ctypes, sys
        from neighbour import ONE

        def train(trial):
            import random
            first = random.random()
            import numpy as np
            from package.inner import TWO
            ctypes.CDLL(None).printf(b"from C %d", trial.number)
            heavy = len({"tensorflow", "keras", "torch"} & sys.modules.keys())
            drawn = first + random.random()
            return {"loss": ONE + TWO, "python": drawn, "numpy": np.random.random(), "heavy": heavy}
        """,
    )
    project.sweep(function="code/t.py:train", minimize="loss", sampler="grid", repeats=2, workers=1)
    project.sweep(params={"x": [1, 2]}).run()
    results = project.results
    assert (set(results.loss), set(results.heavy)) == ({3}, {0})
    for library in ("python", "numpy"):
        assert list(results.groupby("seed")[library].nunique()) == [1, 1]
        assert results[library].nunique() == 2
    assert (project.study / results.dir[3] / "train.log").read_text() == "from C 3"


def test_keras_is_seeded_in_the_trial_that_first_imports_it(project):
    project.write(
        "t.py",
        """
        import random

        def train(trial):
            random.random()
            import keras, numpy, tensorflow
            layer = keras.layers.Dense(1)
            layer.build((1, 1))
            drawn = [layer.kernel[0, 0], tensorflow.random.normal(()), numpy.random.random()]
            return sum(map(float, drawn)) + random.random() + len(layer.name)
        """,
    )
    project.sweep(function="t.py:train", minimize="loss", sampler="grid", workers=1)
    project.sweep(params={"x": [1, 2]}).run()
    assert project.results.score[0] == project.results.score[1]


SCRIPT = """
import argparse, dataclasses, functools, sweep
from neighbour import shift

parser = argparse.ArgumentParser()
parser.add_argument("--trials", type=int)
parser.add_argument("--power", type=int, default=2)
args = parser.parse_args()
NAMES = {"a", "b", "c"}

@dataclasses.dataclass
class Trainer:
    scale: float
    def __call__(self, offset, trial):
        return self.scale * shift(trial.params["x"]) ** args.power + offset + len(NAMES)

function = functools.partial(Trainer(2.0), 1)
keys = {"function": function, "minimize": "loss", "params": {"x": {"float": [0, 1]}}}
print(len(sweep.run(keys, dir="runs/s", trials=args.trials, workers=1, quiet=True).results))
"""


def test_a_script_resumes_until_its_trainer_changes(project):
    def run(*flags):
        command = [sys.executable, "main.py", "--trials", *flags]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True)

    project.write("main.py", SCRIPT)
    project.write("neighbour.py", "def shift(x):\n    return x - 1")
    assert run("1").stdout.split()[-1:] == ["1"]
    project.write("main.py", f"# A comment moves every line.\n{SCRIPT}")
    assert run("2").stdout.split()[-1:] == ["2"]
    project.write("neighbour.py", "def shift(x):\n    return x - 2")
    assert "args.power, neighbour.py changed" in run("2", "--power", "3").stderr


CELL = """
import functools, logging
import numpy as np
RATE, DATA, LOG, UNUSED = 0.1, np.arange(3), logging.getLogger(), 5

@functools.cache
def helper(n, by=2):
    return n and helper(n - 1) * by

class Net:
    depth = 3
    def loss(self):
        return [helper(n) for n in DATA]

def make(width):
    return lambda trial: LOG.debug("") or Net().loss()[0] * RATE * width

train = make(8)
"""


def fingerprints(cell, has_source=True):
    name = f"<cell {hash(cell)} {has_source}>"
    if has_source:
        linecache.cache[name] = (len(cell), None, cell.splitlines(True), name)
    exec(compile(cell, name, "exec"), namespace := {"__name__": "__main__"})
    keys = {"function": namespace["train"], "minimize": "loss", "trials": 1, "dir": "unused"}
    return describe(read_sweep_file(keys)).fingerprints


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("class Net:", '# Moved.\n\nclass Net:\n    """Documented."""', []),
        ("Logger(), 5", "Logger(), 6", []),
        ("0.1", "0.2", ["RATE"]),
        ("arange(3)", "arange(4)", ["DATA"]),
        ("* by", "+ by", ["helper"]),
        ("by=2", "by=3", ["helper"]),
        ("depth = 3", "depth = 4", ["Net"]),
        ("make(8)", "make(9)", ["width"]),
    ],
)
def test_a_notebook_function_counts_by_all_that_it_uses(old, new, changed, has_source):
    before, after = (fingerprints(cell, has_source) for cell in (CELL, CELL.replace(old, new)))
    assert [name for name in before | after if before.get(name) != after.get(name)] == changed


LIBRARY_CELL = """
import argparse, datetime, logging, re
from math import sin as curve
from random import choice
import numpy as np, pandas as pd, scipy.stats
from sklearn.model_selection import KFold
FOLDS, DAY, WORD, ROWS = KFold(3), datetime.date(2020, 1, 1), re.compile("a+"), slice(10)
TABLE = pd.DataFrame([[1, 2]], columns=["a", "b"])
SEEDED, PRIOR = np.random.default_rng(7), scipy.stats.norm(0, 5)
UNSEEDED, LOG = np.random.default_rng(), logging.LoggerAdapter(logging.getLogger(), {"at": id(re)})
args = argparse.Namespace(depth=4)

def train(trial):
    used = FOLDS, DAY, WORD, ROWS, TABLE, SEEDED, PRIOR, UNSEEDED, LOG, curve, choice
    return dict(**vars(args))
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("KFold(3)", "KFold(10)", "FOLDS"),
        ("2020", "2021", "DAY"),
        ("a+", "b+", "WORD"),
        ("slice(10)", "slice(20)", "ROWS"),
        ('"a", "b"', '"b", "a"', "TABLE"),
        ("rng(7)", "rng(8)", "SEEDED"),
        ("(0, 5)", "(0, 6)", "PRIOR"),
        ("sin as", "cos as", "curve"),
        ("depth=4", "depth=5", "args.depth"),
    ],
)
def test_a_librarys_objects_count_by_their_state(old, new, changed):
    before, after = map(fingerprints, (LIBRARY_CELL, LIBRARY_CELL.replace(old, new)))
    assert [name for name in before if before[name] != after[name]] == [changed]


def test_fingerprints_are_the_same_in_another_process():
    code = "from test_functions import *; print(fingerprints(LIBRARY_CELL))"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == str(fingerprints(LIBRARY_CELL))


def test_what_cannot_travel_is_refused():
    with pytest.raises(InputError, match="Create that inside the function"):
        fingerprints("import threading\nlock = threading.Lock()\ntrain = lambda trial: lock")


def test_a_function_object_does_not_count_a_library_installed_beside_it(project):
    project.write("libs/scale.py", "FACTOR = 1")
    project.write("libs/scale-1.0.dist-info/RECORD", "scale.py,,\n")
    script = """
        import scale, sweep
        keys = {"function": lambda trial: scale.FACTOR, "minimize": "loss", "trials": 1}
        print(*sweep.run(keys, dir="runs/s", quiet=True).state.run.sources, sep="\\n")
    """
    command = [sys.executable, project.write("main.py", script)]
    environment = os.environ | {"PYTHONPATH": "libs"}
    counted = subprocess.check_output(command, cwd=project.root, env=environment, text=True)
    assert counted.splitlines() == ["scale", "the function <lambda>"]

"""sweep.keras.fit beside `model.fit`, and short Keras scripts with `preload` beside `xargs -P2`.

    python tests/benchmarks/own_code.py [fit | scripts] [--scripts N] [--cpu]

Both sides of each comparison run on one thread a process, and pay for their own tracing.
`sweep.keras.fit` also reports and saves a checkpoint after every epoch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")

FIT = """
import keras
import numpy as np
import sweep

random = np.random.default_rng(0)
x, y = random.random((60_000, 784), "float32"), random.integers(10, size=60_000)
DATA = {"x": x[:50_000], "y": y[:50_000], "validation_data": (x[50_000:], y[50_000:])}

def network(name):
    hidden = [keras.layers.Dense(32, "relu"), keras.layers.Dropout(0.2)] if name == "mlp" else []
    model = keras.Sequential([keras.Input((784,)), *hidden, keras.layers.Dense(10, "softmax")])
    optimizer = "adam" if hidden else "sgd"
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model

def train(trial):
    options, seconds = {**DATA, "batch_size": 100, "epochs": trial.budget, "verbose": 0}, {}
    network("logreg").fit(x[:100], y[:100], verbose=0)  # warms TensorFlow up for both
    for name, fit in (("plain", keras.Model.fit), ("ours", partial(sweep.keras.fit, trial))):
        model, started = network(trial.params["network"]), CLOCK()
        fit(model, **options)
        seconds[name] = CLOCK() - started
    return seconds
"""

SCRIPT = """
import sys
import keras
import numpy as np

x = np.random.default_rng(0).random((1000, 20), "float32")
model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(float(sys.argv[1])), "mse")
model.fit(x, x.sum(axis=1), epochs=2, batch_size=100, verbose=2)
"""


def timed(command, folder, **options):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, **options)
    return time.perf_counter() - started


def run_sweep(folder, **keys):
    (folder / "s.yaml").write_text(json.dumps({"minimize": "loss", "sampler": "grid", **keys}))
    seconds = timed([sys.executable, "-m", "sweep", "run", "s.yaml"], folder)
    results = pd.read_parquet(folder / "runs/s/results.parquet")
    assert set(results.status) == {"complete"}, results.error
    return seconds, pd.read_parquet(folder / "runs/s/history.parquet")


def compare_fit(folder, clock):
    header = f"from functools import partial\nfrom time import {clock} as CLOCK\n"
    (folder / "t.py").write_text(header + FIT)
    names = ["logreg", "mlp"]
    keys = {"function": "t.py:train", "epochs": 10, "workers": 1, "params": {"network": names}}
    _, history = run_sweep(folder, **keys)
    print("10 epochs of 50,000 x 784, in batches of 100")
    for name, row in zip(names, history.dropna().itertuples(), strict=True):
        ratio = row.plain / row.ours
        print(
            f"  {name}: model.fit {row.plain:.2f} s, sweep.keras.fit {row.ours:.2f} s, {ratio:.1f}x"
        )


def compare_scripts(folder, count):
    (folder / "t.py").write_text(SCRIPT)
    rates = [n / 1000 for n in range(1, count + 1)]
    keys = {"command": "python t.py {lr}", "preload": ["keras"], "workers": 2}
    ours, history = run_sweep(folder, **keys, params={"lr": rates})
    assert len(history) == 2 * count
    command = ["xargs", "-P2", "-n1", sys.executable, "t.py"]
    theirs = timed(command, folder, input="\n".join(map(str, rates)))
    print(f"{count} scripts: xargs -P2 {theirs:.1f} s, preload {ours:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("only", nargs="?", choices=["fit", "scripts"])
    parser.add_argument("--scripts", type=int, default=24)
    parser.add_argument("--cpu", action="store_true", help="time `fit` by CPU, on a busy machine")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        if args.only != "scripts":
            compare_fit(Path(first), "process_time" if args.cpu else "perf_counter")
        if args.only != "fit":
            compare_scripts(Path(second), args.scripts)

"""Each shipped `model` sweep's network on the engine beside Keras `fit`, and stacking on and off.

    python tests/benchmarks/models.py [NAME ...]

Networks run on one thread. `fit` is given `steps_per_execution`, the faster of XLA and no XLA for
dense networks, and no augmentation or checkpoints to do; the engine does both.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SWEEPS = Path(__file__).parents[2] / "sweeps"
USUAL = dict(os.environ)
os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")
sys.path[0] = str(Path(__file__).parents[1] / "engine")

from engine_support import Worker, compile_like_engine  # noqa: E402
from ruamel.yaml import YAML  # noqa: E402

from sweep.data.loading import load_data  # noqa: E402
from sweep.engine import options  # noqa: E402
from sweep.engine.builder import Builder  # noqa: E402
from sweep.spec.file import read_sweep_file  # noqa: E402
from sweep.usercode import importing  # noqa: E402

EPOCHS = 3
LONGEST_EPOCH = {"fashion_cnn": 40}  # in steps
LONG_SWEEPS = ("fashion_mlp", "fashion_cnn")
# Beside the shipped sweeps: one hidden layer too wide to stack, and one that just stacks.
HIDDEN_UNITS = {"dense_128": 128, "dense_32": 32}
DENSE = """
model: mlp
data: fashion_mnist
maximize: val_accuracy
sampler: random
trials: 32
epochs: 3
params: {batch_size: 100, layers: %d, lr: {float: [1e-4, 1e-2], log: true}}
"""


def first_point(spec):
    start = spec.starts[0] if spec.starts else {}
    return spec.space.configuration(
        lambda p: start.get(p.name, options.extremes(p)[-(p.name == "depth")])
    )


def time_engine(spec, params, folder):
    """Seconds for a whole trial, from `build` on, and for its last epoch; and the stack's width."""
    keys = {"params": spec.params, "trials": spec.configurations, "epochs": spec.epochs}
    worker = Worker(folder, spec.model, spec.data, **keys)
    started = time.perf_counter()
    worker.train(EPOCHS - 1, seed=1, trial=params)  # another seed, so that it builds afresh
    middle = time.perf_counter()
    worker.train(EPOCHS, seed=1, trial=params)
    ended = time.perf_counter()
    return ended - started, ended - middle, worker.trainer.width(params)


def time_fit(spec, params, data, xla):
    import keras

    builder = Builder(importing.load(importing.qualified(spec.model, "build"), SWEEPS))
    settings = options.settings_of(params, builder.own)
    size = settings["batch_size"]
    examples = (settings["steps_per_epoch"] or len(data.train[0])) * size
    train = keras.tree.map_structure(lambda array: array[:examples], data.train)
    started = time.perf_counter()
    model = builder.build(data, builder.arguments(params), 1)
    targets = getattr(model, "targets", lambda x, y: y)
    compile_like_engine(model, settings, steps_per_execution=1000, jit_compile=xla)
    ends = []
    model.fit(
        train[0],
        targets(*train),
        validation_data=(data.validation[0], targets(*data.validation)),
        batch_size=size,
        epochs=EPOCHS,
        verbose=0,
        callbacks=keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: ends.append(time.perf_counter())
        ),
    )
    return ends[-1] - started, ends[-1] - ends[-2]


def time_sweep(path, stack, folder):
    yaml, copy = YAML(), folder / f"{path.stem}-{stack}.yaml"
    yaml.dump({**yaml.load(path), "stack": stack}, copy)
    command = [sys.executable, "-m", "sweep", "run", copy, "--workers", "2"]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=USUAL, check=True, capture_output=True)
    return time.perf_counter() - started


def compare(path, spec, folder):
    params = first_point(spec)
    if path.stem in LONGEST_EPOCH:
        params["steps_per_epoch"] = LONGEST_EPOCH[path.stem]
    trial, epoch, width = time_engine(spec, params, folder / path.stem)
    data = load_data(spec.data, SWEEPS, spec.seed)
    # On a CPU, XLA slows convolutions many times over, and cannot compile CTC.
    choices = (False, True) if spec.model in ("logreg", "mlp", "wide_deep") else (False,)
    fits = [time_fit(spec, params, data, xla) for xla in choices]
    fit_trial, fit_epoch = map(min, zip(*fits, strict=True))
    stacking = "not stacked"
    if width > 1 and path.stem not in LONG_SWEEPS:
        auto, alone = (time_sweep(path, stack, folder) for stack in ("auto", 1))
        stacking = f"{auto:.1f} s against {alone:.1f} s"
    print(
        f"{path.stem:14}{trial:8.2f}{fit_trial:8.2f}{fit_trial / trial:6.1f}x"
        f"{epoch:10.3f}{fit_epoch:8.3f}{fit_epoch / epoch:6.1f}x   {stacking}"
    )


def main(names):
    print(f"{'':14}{f'trial of {EPOCHS} epochs (s)':>23}{'last epoch (s)':>25}   whole sweep")
    print(
        f"{'':14}{'engine':>8}{'fit':>8}{'':7}{'engine':>10}{'fit':>8}{'':10}stack: auto against 1"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, units in HIDDEN_UNITS.items():
            Path(folder, f"{name}.yaml").write_text(DENSE % units)
        for path in sorted([*SWEEPS.glob("*.yaml"), *Path(folder).glob("*.yaml")]):
            spec = read_sweep_file(path).spec
            if spec.model and ":" not in spec.model and (not names or path.stem in names):
                compare(path, spec, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])

"""One test a page, named after it. Each runs all of the page's examples: see reader.py."""

import json
import os
import re
import shutil
import sys
import tomllib
from contextlib import closing
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from reader import PAGES, Reader, blocks, examples, never_run, shortened
from ruamel.yaml import YAML
from support import REPOSITORY

import sweep

ELSEWHERE = ("frameworks", "distributed")  # run by tests/frameworks and tests/pools

# For pages that are not about the engine, this stands in for a model and spares them TensorFlow.
QUICK = """
import math

def train(trial):
    lr = trial.params["lr"]
    for epoch in trial.epochs():
        accuracy = 1 - abs(math.log10(lr) + 1) / 10 - 0.1 / epoch
        metrics = {"loss": math.nan if lr > 1 else 1 - accuracy, "val_accuracy": accuracy}
        trial.report(metrics | {"parameters": 1e4 * lr}, save=lambda folder: None)
"""


@pytest.fixture
def reader(request, project):
    page = PAGES[request.node.name.removeprefix("test_")]
    # Examples that run in this process must not set variables for later tests.
    with patch.dict(os.environ), closing(Reader(page, project)) as reader:
        yield reader


def quick_sweep(project, name, **keys):
    """A shipped sweep's space and objective, trained by QUICK."""
    shipped = YAML(typ="safe").load(REPOSITORY / "sweeps" / f"{name}.yaml")
    del shipped["model"], shipped["data"]
    quick = {"function": "quick.py:train", "sampler": "random", "trials": 2, "epochs": 3}
    project.write("sweeps/quick.py", QUICK)
    project.write(f"sweeps/{name}.yaml", json.dumps(shipped | quick | keys))
    return f"sweeps/{name}.yaml"


def statuses(reader):
    studies = (reader.root / "runs").iterdir()
    return {study.name: set(sweep.load(study).results.status) for study in studies}


def complete(*names):
    return {name: {"complete"} for name in names}


def test_every_example_is_run():
    for name, page in PAGES.items():
        assert not never_run(page.read_text())
        is_run = f"test_{name}" in globals() or name in ELSEWHERE
        assert is_run or not examples(page.read_text()), f"add test_{name}"


@pytest.mark.parametrize(
    "block",
    [
        "```\nsweep run a.yaml\n```",
        "```bash\nsweep run a.yaml\n```",
        "- A step:\n  ~~~toml\n  a = 1\n  ~~~",
        "```python\n# unused.py\nraise ValueError\n```",
        "```python\n# net.py, or another name\nx = 1\n```",
        "```python\ndef train(trial):\n    return absent\n```",
        "```sh\n#!/bin/sh\n#SBATCH --absent\n```",
    ],
)
def test_a_block_that_nothing_would_run_is_noticed(block):
    assert len(never_run(f"```sh\nsweep run a.yaml\n```\n\n{block}\n")) == 1


def test_readme(reader, project):
    project.write("sweeps/logreg.yaml", shortened((REPOSITORY / "sweeps/logreg.yaml").read_text()))
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = set(re.findall(r'pip install -e "\.\[(\w+)\]"', reader.text))
    assert wanted <= extras["optional-dependencies"].keys()
    # .ci/run installs and tests with the README's own line. Here this environment stands in.
    instead = {
        r"python3 -m venv \.venv && \S+pip install [^&]+": f"ln -sfn {sys.prefix} .venv ",
        r"/pytest .*": r"\g<0> --version",
        r"sweep \w+ loop\.yaml": "sweep check loop.yaml",  # tests/frameworks runs it
    }
    reader.follow(short=True, instead=instead)
    assert statuses(reader) == complete("logreg", "search", "net")
    assert (reader.root / "net.keras").exists() and (
        reader.root / "runs/search/report.html"
    ).exists()


def test_tutorial(reader):
    # The kill waits for trial 4 to be partway through, and not for a clock. A worker can get that
    # far before the journal has its start, so the kill waits for the status too.
    stall = 'if (trial.number, epoch) == (4, 3) and not os.path.lexists("killed"): '
    instead = {
        r"python3 -m venv .*": "true",
        "import time": "import os, time",
        r"time\.sleep.*": stall + 'print("stalled", flush=True), time.sleep(300)',
        r"sleep 5; kill -9 \$!": "until grep -qs stalled runs/digits/trials/*/train.log && "
        "sweep status digits.yaml | grep -q '[0-9] running'; do "
        "kill -0 $! || exit 1; sleep 0.1; done; kill -9 $!; wait; touch killed",
    }
    made = reader.follow(instead=instead)
    study = made["study"]
    assert "interrupted" in reader.output["sweep status digits.yaml"]
    assert "20 trials will go on to epoch 15" in reader.output["sweep run digits.yaml"]
    assert list(study[4].history.epoch) == list(range(1, 16))
    assert len(study) == 50 and statuses(reader) == complete("digits")
    assert study.confirmation.baseline.beaten and (study.dir / "report.html").exists()
    assert made["model"].loss_ == study.best.metrics["loss"]


def test_sweep_file(reader):
    reader.follow(short=True)
    params = sweep.load(reader.root / "runs/digits")[0].params
    assert params == {"batch_size": 100, "layers": [64, 32], "optimizer": "adam", "lr": 0.001}
    assert statuses(reader) == complete("digits", "attention")


def test_api(reader):
    assert reader.follow()["study"].best.params == {"x": 2}


def test_steering(reader):
    reader.follow()
    study, again = (sweep.load(reader.root / "runs" / name) for name in ("noisy", "noisy-run-1"))
    assert study.results.added.sum() == 1 and study.confirmation.baseline.beaten
    assert len(again) == 20


def test_engine(reader):
    made = reader.follow(short=True)
    assert made["weights"]["dense/kernel"].shape == (64, 128) and made["model"].epoch == 2
    assert statuses(reader) == complete("net", "variant0")
    assert (reader.variants[0] / "init_from").is_dir() and (reader.root / "best.keras").exists()


def test_data(reader):
    area = np.random.default_rng(0).uniform(40, 200, 2000).round(1)
    houses = pd.DataFrame({"address": "Main Street", "area": area, "price": area * 3010.5})
    houses.to_csv(reader.root / "houses.csv", index=False)
    houses.drop(columns="price").to_csv(reader.root / "new_houses.csv", index=False)
    for number in range(20):
        (folder := reader.root / "pets" / ("cats", "dogs")[number % 2]).mkdir(0o777, True, True)
        Image.new("L", (8, 8), number).save(folder / f"{number}.png")
    Image.new("RGB", (9, 9)).save(reader.root / "new_pet.jpg")
    made = reader.follow(short=True)
    prices = made["prices"]
    assert made["labels"].tolist() in (["cats"], ["dogs"])
    assert np.abs(prices - houses.price).mean() < houses.price.std() / 4
    assert statuses(reader) == complete("houses", "pets", "variant0")


def test_own_code(reader, project):
    shutil.copy(REPOSITORY / "sweeps/own_code/script.py", reader.root / "train.py")
    project.write("simulate", "#!/bin/sh\nprintf 'Step %s scored 0.%s\\n' 1 4 2 8").chmod(0o755)
    logger = "import sys\nopen(sys.argv[4] + '/metrics.csv', 'w').write('val_accuracy\\n0.7')"
    project.write("fit_lightning.py", logger)
    torch = find_spec("torch")  # too large to be among the test dependencies
    reader.follow(
        short=True,
        instead={r"preload: \[keras\]": "preload: [sklearn.datasets]"},  # what train.py imports
        unrun=[] if torch else ["loop.yaml"],
    )
    studies = ["svm", "parabola", "fit", "script", "merged", "variant0", "variant1", "variant2"]
    assert statuses(reader) == complete(*studies, *(["loop"] if torch else []))
    assert sweep.load(reader.variants[0]).best.score == 0.7
    assert list(sweep.load(reader.variants[1]).best.history.reward) == [0.4, 0.8]

    texts = [block.text for block in blocks(reader.text) if block.language == "text"]
    lines = {"line": "".join(texts).splitlines()}
    project.sweep(command="echo {line}", minimize="loss", sampler="grid", params=lines).run()
    assert list(project.results.score) == [0.31] * 6


def test_search(reader, project):
    base = quick_sweep(project, "mlp", trials=6)
    (project.root / "sweeps/samplers.py").symlink_to("../samplers.py")
    reader.follow(base=base)
    own, asha, several = map(sweep.load, reader.variants)
    assert sorted(own.results.lr) == [0.001, 0.01, 0.1]
    assert len(asha.results) == 81 and set(asha.results.epochs) == {1, 3, 9, 27}
    assert asha.results.status.mode()[0] == "paused"
    assert several.results.pareto.sum() == len(several.pareto) > 1


def test_viewing(reader, project):
    project.cli("run", quick_sweep(project, "logreg", trials=4))
    # With --inspect, TensorBoard reads the same files and serves nothing.
    reader.follow(instead={"tensorboard --logdir": "tensorboard --inspect --logdir"})
    (seen,) = (output for line, output in reader.output.items() if "--inspect" in line)
    assert seen.count("Event statistics for") == 4 and "val_accuracy" in seen
    assert (reader.root / "contour.html").exists()


def test_recipes(reader, project):
    for name in ("logreg", "mlp"):
        project.cli("run", quick_sweep(project, name, trials=40))
    logreg, mlp = (sweep.load(reader.root / "runs" / name) for name in ("logreg", "mlp"))
    made = reader.follow()

    leaders = [trial.number for trial in logreg.top(5)]
    for name in ("top", "duckdb_top", "polars_top"):
        assert list(made[name]["trial"]) == leaders
    assert list(made["curves"][leaders[0]]) == list(logreg.best.history.val_accuracy)
    assert list(made["by_optimizer"]["max"]) == list(made["polars_by_optimizer"]["score"])
    assert made["by_decade"].max().max() == logreg.best.score
    assert made["share_diverged"].to_dict() == {0.001: 0, 0.01: 0, 0.1: 0, 1: 1}
    medians = list(made["median_curves"].unstack())
    assert list(made["duckdb_curves"].val_accuracy) == pytest.approx(medians)
    bests = [logreg.best.score, mlp.best.score]
    assert list(made["comparison"].best) == list(made["duckdb_comparison"].best) == bests


def test_wandb(reader, project):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float, required=True)
        parser.add_argument("--batch_size", type=int, required=True)
        print(f"val/loss={parser.parse_args().lr}")
    """
    project.write("train.py", script)
    reader.follow()
    results = sweep.load(reader.root / "runs/tune").results
    assert len(results) == 8 and list(results.score) == list(results.lr)


def test_moving_in(reader):
    # The programs that need Ray or KerasTuner are only compiled.
    reader.follow(instead={r"trials: 8\nepochs: 5": "trials: 1\nepochs: 1"})
    runs = reader.root / "runs"
    assert sweep.load(runs / "from_optuna").results.imported.tolist() == [True] * 8 + [False] * 8
    assert sweep.load(runs / "from_ray").best.epochs == 9
    assert sweep.load(runs / "from_tuner").best.params.keys() == {"units", "lr"}


def test_clusters(reader, project, monkeypatch, tmp_path_factory):
    monkeypatch.syspath_prepend(REPOSITORY / "tests" / "pools")
    from slurm_site import slurm_host

    quick_sweep(project, "logreg", start_with=[], params={"lr": {"float": [0.01, 1]}})
    # The site is one node with loopback alone, four cores, 8 GB and two pretend GPUs.
    instead = {
        "//host:": "//127.0.0.1:",
        "dask scheduler": "dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:0",
        "--nthreads 16": "--nthreads 1",
        "=32 --gres=gpu:4": "=2 --gres=gpu:2",
        "sbatch ": "sbatch --wait ",
        "workers: 32": "workers: 2",
        "queue: gpu": "queue: main\n    interface: lo",
        "cores: 8": "cores: 2",
        "32GB": "2GB",
        "module load cuda": "touch loaded",
    }
    with slurm_host(tmp_path_factory.mktemp("slurm")) as reader.host:
        reader.follow(instead=instead, base=quick_sweep(project, "mlp"), servers=("dask",))
    assert statuses(reader) == complete("logreg", "mlp", "variant0", "variant1")
    assert (reader.root / "loaded").exists()

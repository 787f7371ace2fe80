"""What only a real GPU can show. These need one, and PyTorch, JAX or CuPy as each says."""

import importlib.util
import os
import subprocess
import sys

import pytest
from support import REPOSITORY

from sweep.pools.machine import find_gpus

GPUS = find_gpus()
pytestmark = pytest.mark.skipif(not GPUS, reason="needs a GPU")

# Every trial holds its memory until `together` of them do, so they truly share the card.
TORCH = """
import os, time, torch
from pathlib import Path

def train(trial):
    seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
    ones = torch.ones(4096, 4096, device="cuda" if seen else "cpu")
    Path(f"here-{trial.number}").touch()
    while len(list(Path().glob("here-*"))) < trial.params["together"]:
        time.sleep(0.05)
    name = os.environ["CUDA_VISIBLE_DEVICES"]
    is_named = name.startswith("GPU-") and name[4:] == str(torch.cuda.get_device_properties(0).uuid)
    return {"sum": (ones @ ones[0])[0], "seen": seen, "named": is_named, "process": os.getpid()}
"""
JAX = """
import cupy, jax

def train(trial):
    total = jax.numpy.ones(1000).sum()
    free, size = cupy.cuda.runtime.memGetInfo()
    return {"sum": total, "on_gpu": jax.default_backend() == "gpu", "free": free / size}
"""


def needs(*packages):
    if not all(map(importlib.util.find_spec, packages)):
        pytest.skip(f"needs {' and '.join(packages)}")


def study(project, source=TORCH, together=1, **keys):
    needs(*(["torch"] if source == TORCH else ["jax", "cupy"]))
    project.write("train.py", source)
    params = {"x": [0, 1, 2, 3], "together": together}
    project.sweep(function="train.py:train", maximize="sum", sampler="grid", params=params)
    return project.sweep(timeout="2m", **keys)


def test_by_default_each_gpu_gets_one_worker(project):
    study(project).run()
    assert set(project.results["sum"]) == {4096} and set(project.results.seen) == {1}
    assert project.results.process.nunique() <= len(GPUS)
    assert project.results.named.all() or "CUDA_VISIBLE_DEVICES" in os.environ


@pytest.mark.parametrize("name", ["0", *GPUS[:1]])
def test_four_workers_share_one_gpu_after_a_preload(project, name):
    study(project, together=4, gpus=0.25, preload="torch").run(env={"CUDA_VISIBLE_DEVICES": name})
    assert project.results.process.nunique() == 4 and set(project.results.seen) == {1}


def test_zero_hides_them_and_too_many_is_an_error(project):
    study(project, gpus=0, preload="torch").run()
    assert set(project.results.seen) == {0}
    output = project.sweep(gpus=len(GPUS) + 1).run(expect=2)
    assert f"more GPUs than the {len(GPUS)} that this machine has" in output


def test_jax_does_not_take_the_whole_card(project):
    study(project, JAX, gpus=0.25).run()
    assert project.results.on_gpu.all() and project.results.free.min() > 0.8


@pytest.mark.parametrize("check", ["kill", "exact"])
def test_a_killed_model_study_on_jax_ends_as_an_unbroken_one(check):
    needs("jax")
    subprocess.run([sys.executable, REPOSITORY / "tests/benchmarks/gpu.py", check], check=True)


def test_dask_workers_under_nannies_share_their_gpu(project):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        study(project, together=4, gpus=0.25, cluster={"dask": cluster.scheduler_address}).run()
    assert project.results.process.nunique() == 4 and set(project.results.seen) == {1}

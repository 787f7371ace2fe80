"""Where TensorFlow or an extra is not installed."""

import shlex
import sysconfig
import tomllib
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import REPOSITORY

from sweep.extras import EXTRAS

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
ABSENT = ("tensorflow", "distributed", "dask", "optuna_dashboard", "torch")


def without(absent, project, folder):
    """The project, run by a Python that has this one's packages except those that are `absent`."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(absent):
            (packages / path.name).symlink_to(path)
    project.python = folder / "bin/python"
    return project


@pytest.fixture
def bare(project, tmp_path_factory):
    return without((*ABSENT, "jax"), project, tmp_path_factory.mktemp("bare"))


@pytest.mark.skipif(not find_spec("jax"), reason="this installation has no `jax` extra")
def test_jax_alone_trains_a_table_and_gets_the_model_out(project, tmp_path_factory):
    without(ABSENT, project, tmp_path_factory.mktemp("jax"))
    rows = (f"{n / 7},{'ab'[n % 2]},{'high' if n > 50 else 'low'}\n" for n in range(100))
    project.write("t.csv", "".join(["size,kind,band\n", *rows]))
    project.sweep(model="mlp", data={"path": "t.csv", "target": "band"}, maximize="val_accuracy")
    params = {"width": [5, 7], "lr": 0.05}
    project.sweep(sampler="grid", epochs=8, workers=1, stack=2, params=params).run()
    assert project.results.score.min() > 0.85
    assert "accuracy" in project.cli("eval", "s.yaml")
    project.cli("export", "s.yaml", "--out", "best.keras")
    assert (project.root / "best.keras").exists()


def test_without_tensorflow_only_a_model_is_refused(bare):
    bare.counter().run()
    assert len(bare.results) == 4
    bare.sweep(function=None, command="echo loss={x}").run("--fresh")
    assert list(bare.results.score) == [0, 1, 2, 3]
    bare.sweep(command=None, model="logreg", data="digits", params={"lr": [0.1]})
    assert "needs TensorFlow, which is not installed" in bare.run("--fresh", expect=2)
    assert "Install the `jax` extra with" in bare.sweep(backend="jax").run("--fresh", expect=2)
    assert len(bare.results) == 4


@pytest.mark.parametrize(
    ("keys", "extra"),
    [
        ({"cluster": {"dask": "tcp://localhost:1"}}, "dask"),
        ({"cluster": {"slurm": {"cores": 1, "memory": "1GB"}}}, "slurm"),
        ({"sampler": "gp", "trials": 2}, "gp"),
    ],
)
def test_a_missing_extra_comes_with_a_command_for_that_python(bare, keys, extra):
    words = shlex.split(bare.counter(**keys).run(expect=2).rpartition("with: ")[2])
    assert str(bare.python) in words and tuple(words[-len(EXTRAS[extra]) :]) == EXTRAS[extra]


@pytest.mark.parametrize("extra", EXTRAS)
def test_messages_install_what_each_extra_does(extra):
    def declared(extra):
        for each in map(Requirement, PROJECT["optional-dependencies"][extra]):
            yield from declared(*each.extras) if each.name == PROJECT["name"] else [each]

    def summary(each):
        return each.name, each.extras, [str(s) for s in each.specifier if s.operator == "<"]

    named = map(Requirement, EXTRAS[extra])
    assert list(map(summary, named)) == list(map(summary, declared(extra)))


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("darwin", "arm64", True),
        ("darwin", "x86_64", False),
        ("linux", "ppc64le", False),
    ],
)
def test_tensorflow_is_required_only_where_it_has_a_wheel(system, machine, has_wheel):
    (marker,) = (r.marker for r in map(Requirement, PROJECT["dependencies"]) if r.marker)
    assert marker.evaluate({"sys_platform": system, "platform_machine": machine}) == has_wheel

"""What a Dask worker must have in common with the coordinator."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import sweep
from sweep.pools.dask.expectations import Expectations


@pytest.fixture
def expected(project):
    train = project.write("train.py", "import dateutil\n")
    spec = SimpleNamespace(kind="function", preload=[])
    setup = SimpleNamespace(spec=spec, code={train: train.read_bytes()}, watched=())
    expected = Expectations.here(setup, project.root)
    assert expected.differences() == []
    return expected


def test_a_package_is_checked_whatever_its_module_is_called(project, expected, monkeypatch):
    project.write("old/python_dateutil-0.1.dist-info/METADATA", "Name: dateutil\nVersion: 0.1")
    monkeypatch.syspath_prepend(project.root / "old")
    (difference,) = expected.differences()
    assert difference.startswith("has python-dateutil 0.1, not ")


def test_a_built_in_model_that_differs_is_another_version(project, expected, monkeypatch):
    copy = project.root / "sweep"
    shutil.copytree(Path(sweep.__file__).parent, copy, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(sweep, "__file__", str(copy / "__init__.py"))
    assert expected.differences() == []
    (copy / "models" / "logreg.py").write_text("")
    assert expected.differences() == [f"has another version of sweep, in {copy}"]


def test_a_model_on_jax_needs_no_tensorflow(project):
    spec = SimpleNamespace(kind="model", backend="jax", preload=[])
    expected = Expectations.here(SimpleNamespace(spec=spec, code={}, watched=()), project.root)
    assert "jax" in expected.packages and "tensorflow" not in expected.packages

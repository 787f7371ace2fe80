"""The docs' examples. A block whose first line is `# name.ext` is a file of that name."""

import re
import shlex
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from support import REPOSITORY

from sweep.spec.file import read_sweep_file
from sweep.spec.schema import TRAINER_KINDS, Spec

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def file_name(block):
    match = re.match(r"# (\w+\.(?:py|yaml))", block)
    return match and match[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_examples_are_well_formed(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
    for block in blocks(page, "python"):
        compile(block, page.name, "exec")
    for block in blocks(page, "yaml"):
        keys = {match[1] for match in re.finditer(r"^(\w+):", block, re.MULTILINE)}
        assert keys <= Spec.model_fields.keys() or page.name == "wandb.md"
        if keys & set(TRAINER_KINDS) and keys & {"maximize", "minimize"}:
            read_sweep_file(YAML(typ="safe", pure=True).load(block), dir="unused")


@pytest.mark.parametrize(
    "name", ["README.md", "docs/sweep-file.md", "docs/engine.md", "docs/data.md"]
)
def test_a_page_can_be_followed(project, name):
    page = REPOSITORY / name
    area = np.random.default_rng(0).uniform(40, 200, 200).round(1)
    houses = pd.DataFrame({"address": "Main Street", "area": area, "price": area * 3.01})
    houses.to_csv(project.root / "houses.csv", index=False)
    houses.drop(columns="price").to_csv(project.root / "new_houses.csv", index=False)

    python = blocks(page, "python")
    for block in filter(file_name, [*python, *blocks(page, "yaml")]):
        project.write(file_name(block), block)
    (file,) = project.root.glob("*.yaml")
    assert "2 complete" in project.cli("run", file.name, "--trials", 2, "--epochs", 2)

    commands = re.findall(
        r"(?:^|`)sweep ((?:best|report|export) [\w./]+)(?:`| +#)", page.read_text(), re.MULTILINE
    )
    for command in commands:
        project.cli(*shlex.split(command))
    script = "\n".join(block for block in python if not file_name(block))
    subprocess.run([sys.executable, "-c", script], cwd=project.root, check=True)


def test_every_shipped_sweep_file_is_valid():
    files = list((REPOSITORY / "sweeps").glob("*.yaml"))
    assert files and all(read_sweep_file(file).spec.sets for file in files)


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    found = {
        ".".join(("sweep", *path.parent.relative_to(REPOSITORY).parts[top == "sweep" :]))
        for top in ("sweep", "models")
        for path in (REPOSITORY / top).rglob("__init__.py")
    }
    assert set(settings["tool"]["setuptools"]["packages"]) == found

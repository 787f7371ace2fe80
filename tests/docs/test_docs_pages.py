"""What the pages name outside their examples: links, commands, keys and files."""

import re
import tomllib

import pytest
import typer
from reader import FENCED, PAGES, blocks
from ruamel.yaml import YAML
from support import REPOSITORY

from sweep.cli import app
from sweep.spec.file import read_sweep_file
from sweep.spec.schema import Spec

every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@every_page
def test_the_commands_and_files_in_the_text_exist(page):
    commands = typer.main.get_command(app).commands
    for code in re.findall(r"`([^`]+)`", prose(page)):
        for name, rest in re.findall(r"(?:^|&& )sweep ([a-z-]+)([^&]*)", code):
            if not name.startswith("-"):
                options = {option for each in commands[name].params for option in each.opts}
                assert set(re.findall(r"--[\w-]+", rest)) <= options, code
        for path in re.findall(r"(?<![\w/])(?:sweeps?|tests)/[a-z_/]+(?:\.yaml|\.py|/$)", code):
            assert (REPOSITORY / path).exists()


def test_the_table_of_folders_follows_the_layers_of_imports():
    table = prose(PAGES["architecture"]).partition("## Folders")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| `[^|]+", table, re.MULTILINE))
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    depths = {name: n for n, layer in enumerate(layers) for name in re.findall(r"\w+", layer)}
    listed = re.findall(r"`(\w+)", first_cells)
    assert set(listed) == depths.keys() and listed == sorted(listed, key=depths.get)


def test_the_table_of_keys_is_whole():
    table = prose(PAGES["sweep_file"]).partition("## Keys")[2].partition("\n## ")[0]
    keys = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]+", table, re.MULTILINE)))
    assert {*keys, "params", "start_with"} == Spec.model_fields.keys()


def test_the_samplers_and_schedulers_in_the_text_are_valid(project):
    text, load = prose(PAGES["search"]), YAML(typ="safe").load
    settings = re.findall(r"`((?:sampler|scheduler): [^`]+)`", text)
    settings += [f"scheduler: {options}" for options in re.findall(r"`(\{\w+: \{[^`]+)`", text)]
    assert len(settings) > 5
    for setting in settings:
        keys = {"sampler": None, "scheduler": None} | load(setting)
        project.counter(trials=4, epochs=9, params={"x": [0.1, 0.2, 0.4, 0.8]}, **keys)
        assert not app(["check", str(project.root / "s.yaml")], standalone_mode=False), setting


def test_a_study_has_the_files_that_are_drawn(project):
    project.counter(epochs=7, params={"x": [0]}).run()
    (drawing,) = blocks(PAGES["guarantees"].read_text())
    names = set(re.findall(r"[\w.]*\.(?:jsonl?|parquet|log)", drawing.text))
    assert names and names <= {path.name for path in project.study.rglob("*")}
    assert list(project.study.glob("trials/*/checkpoints/epoch-0007_attempt-1/.manifest.json"))


def test_every_shipped_sweep_file_is_valid():
    files = list((REPOSITORY / "sweeps").glob("*.yaml"))
    assert files and all(read_sweep_file(file).spec.configurations for file in files)


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    found = {
        ".".join(("sweep", *path.parent.relative_to(REPOSITORY).parts[top == "sweep" :]))
        for top in ("sweep", "models")
        for path in (REPOSITORY / top).rglob("__init__.py")
    }
    assert set(settings["tool"]["setuptools"]["packages"]) == found

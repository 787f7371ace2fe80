"""What a newcomer sees outside the pages: the help, and the errors for the usual first mistakes."""

import re
import textwrap

import pytest

import sweep


def test_the_list_of_commands_is_not_cut_short(project):
    assert "..." not in project.cli("-h", env={"COLUMNS": "80"}).partition("Commands:")[2]


def test_the_sweep_file_in_the_help_runs(project):
    (shown,) = re.findall(r"^ +function:.*?\n\n", project.cli("run", "--help"), re.M | re.S)
    project.write("s.yaml", textwrap.dedent(shown))
    project.write("train.py", "def train(trial): return trial.params['units'] * trial.params['lr']")
    project.run("--trials", 2, "--workers", 1)
    assert "Resuming" in project.run("--trials", 3, "--workers", 1, "--resume")
    assert list(sweep.load(project.study).results.status) == ["complete"] * 3


@pytest.mark.parametrize("name", ["train.py", "."])
def test_code_or_a_folder_is_not_taken_for_a_sweep_file(project, name):
    project.write("train.py", "def train(trial): pass")
    assert f"{name} is not a sweep file" in project.cli("run", name, expect=2)


@pytest.mark.parametrize(
    ("function", "code", "status", "cure"),
    [
        ("t.py", "", 2, "as in t.py:train"),
        ("t.py:train", "import sys\nsys.exit(2)\ndef train(trial): pass", 2, "under `if __name__"),
        ("t.py:train", "def train(trial): trial.report(1, save='a.pt')", 1, "must be a function"),
    ],
)
def test_a_first_mistake_gets_its_cure(project, function, code, status, cure):
    project.write("t.py", code)
    project.sweep(function=function, minimize="loss", trials=1, params={"x": [0]})
    assert cure in project.run(expect=status)

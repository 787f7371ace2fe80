"""Which edits to a project's files count as changes, and what follows from one."""

import shutil

import pytest
from support import require

import sweep

KEYS = {"minimize": "loss", "sampler": "grid", "params": {"x": [1, 2]}, "workers": 1}
PRINTS = "import sys\nprint('loss=%s' % (OFFSET + int(sys.argv[1])))\n"
# For each way that a file can reach a trial: the trainer, the files, and the one to edit.
ROUTES = {
    "a computed import": (
        {"function": "t.py:train"},
        {
            "t.py": "def train(trial): return __import__('ne' + 't').OFFSET",
            "net.py": "OFFSET = 10",
        },
        "net.py",
    ),
    "an opened file": (
        {"function": "t.py:train"},
        {"t.py": "def train(trial): return float(open('conf/a').read())", "conf/a": "10"},
        "conf/a",
    ),
    "a file that a script opens": (
        {"command": "python t.py {x}"},
        {"t.py": "OFFSET = float(open('a.cfg').read())\n" + PRINTS, "a.cfg": "10"},
        "a.cfg",
    ),
    "a named file": (
        {"command": "grep -v {x}{x} result.txt"},
        {"result.txt": "loss=10\n"},
        "result.txt",
    ),
    "a shell wrapper": (
        {"command": "sh go.sh {x}"},
        {"go.sh": "awk -f lib/t.awk", "lib/t.awk": 'BEGIN { print "loss=10" }'},
        "lib/t.awk",
    ),
    "watch": (
        {"command": "sh go.sh {x}", "watch": ["data/*"]},
        {"go.sh": "cat data/$1", "data/1": "loss=10\n", "data/2": "loss=10\n"},
        "data/2",
    ),
}


def edit(project, name):
    project.write(name, (project.root / name).read_text().replace("10", "77"))


@pytest.mark.parametrize(("trainer", "files", "edited"), ROUTES.values(), ids=ROUTES)
def test_an_edit_is_refused_with_a_diff_until_it_is_undone_or_ignored(
    project, trainer, files, edited
):
    require(shutil.which("awk"), "awk")
    for name, text in files.items():
        project.write(name, text)
    project.sweep(**KEYS, **trainer).run()
    edit(project, edited)
    refusal = project.run(expect=2)
    assert f"{edited} changed" in refusal and "accept_changes=True" in refusal
    assert ("77" in refusal) == edited.endswith((".py", ".cfg", ".awk"))  # data is never copied
    project.write(edited, files[edited])
    project.run()
    edit(project, edited)
    project.sweep(ignore_changes=[edited]).run()


def test_what_trials_write_is_no_change(project):
    project.write("log.txt", "from before\n")
    body = """
        with open(HERE / "log.txt", "a") as log:
            log.write((HERE / "log.txt").read_text()[:1])
        (HERE / "cache").write_text(str(x))
        (HERE / "cache").read_text()
    """
    project.counter(body, workers=1).run()
    assert "changed" not in project.run("--epochs", 4).replace("Changed epochs", "")


def test_hints_and_the_main_block_of_an_imported_trainer_are_no_change(project):
    project.write("t.py", "def train(trial):\n    return 1\n")
    project.sweep(**KEYS, function="t.py:train").run()
    hinted = "def train(trial: object) -> int:\n    return 1\nif __name__ == '__main__':\n    3\n"
    project.write("t.py", hinted)
    assert "Nothing is left to train" in project.run()


def test_a_file_that_changes_during_a_run_is_never_mixed_in(project):
    project.write("offset", "0")
    body = """
        metrics["loss"] += float((HERE / "offset").read_text())
        if x == 1 and once("edited"): os.system("echo -100 > offset")
    """
    assert "offset changed during the run" in project.counter(body, workers=1).run(expect=2)
    assert project.history["loss"].min() > 0


def test_each_epoch_has_its_revision_and_an_old_winner_is_marked(project):
    project.counter(params={"x": [1]}).run()
    project.counter("metrics['loss'] += 5", epochs=5)
    outputs = [project.run("--accept-changes")]
    outputs += [project.cli(command, "s.yaml") for command in ("best", "status")]
    project.cli("report", "s.yaml")
    outputs.append((project.study / "report.html").read_text())
    assert all("older code" in output for output in outputs)
    assert list(project.history["revision"]) == [0, 0, 0, 1, 1]
    assert list(sweep.load(project.study).results["revision"]) == [0]


def test_a_relative_path_from_another_folder_is_explained(project):
    project.write("study/t.py", "def train(trial): return float(open('value.txt').read())")
    project.write("study/value.txt", "1")
    project.write("study/s.yaml", "function: t.py:train\nminimize: loss\ntrials: 1\n")
    assert "beside the sweep file" in project.cli("run", "study/s.yaml", expect=1)


def reads(expression):
    return f"import os, sqlite3, subprocess, sys\ndef train(trial): return float({expression})\n"


FUNCTION = {"function": "t.py:train"}
MAIN = "if __name__ == '__main__': print('loss=10')\n"
AWK = {"../src/t.awk": 'BEGIN { print "loss=10" }'}
# Laid out in the folder `ml-packages`. The file to edit comes last.
LAYOUTS = {
    "python -m": ({"command": "python -u -B -m t {x}"}, {"t.py": MAIN}),
    "its own subprocess": (
        FUNCTION,
        {"t.py": reads("subprocess.check_output([sys.executable, __file__])[5:]") + MAIN},
    ),
    "hidden": (FUNCTION, {"t.py": reads("open('.c/' + 'a').read()"), ".c/a": "10"}),
    "r+": (FUNCTION, {"t.py": reads("open('a' + 'b', 'r+').read()"), "ab": "10"}),
    "unseen": (FUNCTION, {"t.py": reads("subprocess.check_output(['cat', 'a'])"), "a": "10"}),
    "a script above": (
        {"command": "sh ../bin/go.sh {x}"},
        {"../bin/go.sh": "awk -f ../src/t.awk", **AWK},
    ),
    "a repository": (
        {"command": "sh go.sh {x}"},
        {"go.sh": "awk -f ../src/t.awk", "../.git/HEAD": "", **AWK},
    ),
}


@pytest.mark.parametrize(("trainer", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_is_noticed_however_the_file_is_reached(project, trainer, files):
    require(shutil.which("awk"), "awk")
    project.root /= "ml-packages"
    project.root.mkdir()
    for name, text in files.items():
        project.write(name, text)
    project.sweep(**KEYS, **trainer).run()
    edit(project, name)
    assert f"{name} changed" in project.run(expect=2)


def test_a_link_that_is_pointed_elsewhere_is_a_change(project):
    for name, text in {"v1/a": "10", "v2/a": "77", "same/a": "10"}.items():
        project.write(name, text)
    project.write("t.py", reads("open('latest/' + 'a').read()"))
    project.sweep(**KEYS, **FUNCTION)
    for target, status in {"v1": 0, "same": 0, "v2": 2}.items():
        (project.root / "latest").unlink(missing_ok=True)
        (project.root / "latest").symlink_to(target)
        assert ("latest/a changed" in project.run(expect=status)) == bool(status)


def test_a_file_saved_just_before_its_first_read_still_counts(project):
    project.write("ab", "0")
    project.write("t.py", reads("os.system('echo 10 > ab') or open('a' + 'b').read()"))
    project.sweep(**KEYS, **FUNCTION).run()
    edit(project, "ab")
    assert "ab changed" in project.run(expect=2)


def test_what_compiled_code_makes_or_adds_to_a_database_is_no_change(project):
    project.write("log.db", "")
    body = """
        import sqlite3
        sqlite3.connect("log.db").execute(f"create table t{x}_{epoch}(a)")
        os.system(f"echo {x} {epoch} > out")
        open("out").read()
    """
    project.counter(body, workers=1).run()
    project.run("--epochs", 4)


def test_a_stop_on_a_commands_own_output_gives_the_line_that_cures_it(project):
    project.write("last.log", "loss=9\n")
    project.write("go.sh", "echo loss=$1 | tee $2")
    project.sweep(**KEYS, command="sh go.sh {x} last.log")
    assert 'ignore_changes: ["last.log"]' in project.run(expect=2)
    project.sweep(ignore_changes=["last.log"]).run()
    assert list(project.results["score"]) == [1, 2] and "revision" not in project.results


def test_a_deleted_file_is_named_with_the_line_for_a_cache(project):
    project.write("cache", "1")
    project.write("t.py", reads("open('cache').read()"))
    project.sweep(**KEYS, **FUNCTION).run()
    (project.root / "cache").unlink()
    assert 'ignore_changes: ["cache"]' in project.run(expect=2)

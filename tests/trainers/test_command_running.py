"""A command's arguments, its processes, and `preload`."""

import gzip
import json
import os
import signal

import pytest
from support import is_alive, wait_until

from sweep import InputError
from sweep.spec.file import read_sweep_file
from sweep.spec.schema import Spec
from sweep.trainers.command import describe
from sweep.trainers.command.template import Template

PARAMS = {"a.b": ["x y; $(z)", "{a.b}"], "m": {"choice": [1, 2], "when": {"a.b": "{a.b}"}}}


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("p --a {a.b} 'two words'", ["--a", "x y; $(z)", "two words"]),
        ("p {args}", ["--a.b=x y; $(z)"]),
        ("p -q --m {m} file --n={m}", ["-q", "file"]),
        ("p --quiet m={m} --set n={m} --set k=1", ["--quiet", "--set", "k=1"]),
        (["p", '{"k": {"n": {seed}}}', "{{m}}", 3], ['{"k": {"n": 7}}', "{m}", "3"]),
        ("p {json}", ['{"a.b": "x y; $(z)"}']),
    ],
)
def test_arguments(command, arguments):
    template = Template(Spec(command=command, minimize="loss", trials=1, params=PARAMS))
    assert template.fill({"a.b": "x y; $(z)"}, {"seed": 7}, False) == ["p", *arguments]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "python t.py {rat}"}, "Did you mean rate?"),
        ({"command": "python t.py {rate} | tee log"}, "no shell"),
        ({"command": "A=1 python t.py {rate}"}, "env"),
        ({"command": "python t.py '{rate}"}, "no closing quotation"),
        ({"command": "python t.py {rate} {epochs}"}, "needs a budget"),
        ({"command": "python t.py"}, "never passes this on"),
        ({"command": "python gone.py {rate}"}, "does not exist"),
        ({"command": "./t.py {rate}"}, "Make it executable"),
        ({"command": "no-such-program {rate}"}, "cannot run"),
        ({"command": "sh t.py {rate}", "preload": "json"}, "python script.py"),
        ({"metrics": "("}, "not a regular expression"),
        ({"metrics": "(?P<los>.*)"}, "no group for the objective loss"),
        ({"scheduler": "pbt", "epochs": 4}, "Use asha"),
    ],
)
def test_bad_commands_are_refused_before_anything_runs(keys, message, project):
    project.write("t.py", "")
    usual = {"command": "python t.py {rate}", "minimize": "loss", "trials": 2}
    project.sweep(**usual | keys, params={"rate": [1, 2]})
    with pytest.raises(InputError, match=message):
        describe(read_sweep_file(project.root / "s.yaml"))


FAMILY = """
import os, subprocess, sys, time
from pathlib import Path
orphan = subprocess.check_output("sleep 600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
Path("next").write_text(f"{os.getppid()} {os.getpid()} {orphan} {stray.pid}")
Path("next").rename("pids")
print("epoch 1 loss=5")
time.sleep(600)
"""
ENDINGS = {
    "pruned": {"scheduler": {"threshold": {"upper": 1}}},
    "timed out": {"timeout": "1500ms"},
    "worker killed": {"retries": 0},
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_that_a_command_started_outlives_it(ending, project):
    project.write("t.py", FAMILY)
    keys = {"command": "python t.py", "minimize": "loss", "trials": 1, "epochs": 3}
    run = project.sweep(**keys, **ENDINGS[ending]).start()
    wait_until(lambda: (project.root / "pids").exists() or run.poll() is not None)
    if ending == "timed out" and not (project.root / "pids").exists():  # the machine is busy
        project.sweep(timeout="20s").run("--fresh", expect=1)
    worker, *family = map(int, (project.root / "pids").read_text().split())
    if ending == "worker killed":
        os.kill(worker, signal.SIGKILL)
    run.wait(60)
    wait_until(lambda: not any(map(is_alive, family)), 10)
    assert list(project.results.status) == ["pruned" if ending == "pruned" else "failed"]


def test_an_edit_during_the_run_ends_it(project):
    project.write("helper.py", "")
    project.write(
        "t.py", "import helper\nopen('helper.py', 'a').write('x = 1\\n')\nprint('loss=1')"
    )
    project.sweep(command="python t.py {x}", minimize="loss", sampler="grid", workers=1)
    assert "helper.py changed during the run" in project.sweep(params={"x": [1, 2]}).run(expect=2)
    assert list(project.results.status).count("complete") == 1


OBSERVER = """
import atexit, gzip, json, multiprocessing, os, random, sys, threading, time
import numpy as np
import neighbour

out, status = sys.argv[1], int(sys.argv[2])
def write(name, value):
    with open(f"{out}/{name}", "w") as file:
        json.dump(value, file)

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        squares = pool.map(neighbour.square, [2, 3])
    main = sys.modules["__main__"]
    process = multiprocessing.current_process().name
    write("seen", [sys.argv[0], __file__, main.out == out, sys.path, os.getcwd(), process, squares])
    write("drawn", [random.random(), np.random.random()])
    atexit.register(write, "atexit", True)
    threading.Thread(target=lambda: (time.sleep(0.05), write("thread", True))).start()
    neighbour.unclosed = [open(f"{out}/text", "w"), gzip.open(f"{out}/zip", "wt")]
    for file in neighbour.unclosed:
        file.write("kept")
    print("loss=1")
    sys.exit(status)
"""


def test_a_preloaded_script_behaves_as_it_does_cold(project):
    project.write("code/t.py", OBSERVER)
    project.write("code/neighbour.py", "def square(x):\n    return x * x")
    project.sweep(command="python code/t.py {dir} {exit}", minimize="loss", sampler="grid")
    project.sweep(params={"exit": [0, 3]}, workers=1).run("--dir", "cold")
    project.sweep(preload=["numpy.random"]).run()
    assert list(project.results.status) == ["complete", "failed"]
    assert "status 3" in project.results.error[1]
    drawn = []
    for name in project.results.dir:
        warm, cold = project.study / name, project.root / "cold" / name
        for file in ("seen", "atexit", "thread", "text"):
            assert (warm / file).read_text() == (cold / file).read_text() != ""
        assert gzip.decompress((warm / "zip").read_bytes()) == b"kept"
        drawn += json.loads((warm / "drawn").read_text())
    assert len(set(drawn)) == 4


def test_a_misspelt_preload_is_refused(project):
    project.write("t.py", "")
    project.sweep(command="python t.py", minimize="loss", trials=1, preload="numpi")
    assert "preload: cannot import numpi" in project.run(expect=2)


def test_debug_shows_a_preloaded_script_on_the_terminal(project):
    project.write("t.py", "print('hello, loss=2')")
    project.sweep(command="python t.py", minimize="loss", trials=1, preload="json", resume_args=[])
    output = project.run("--debug")
    assert "hello, loss=2" in output
    assert "ended as complete" in output

import os
import signal
import time
from contextlib import closing

import psutil
import pytest
from soak import assert_same_study, kill_until_finished
from support import Project, is_alive, wait_until

import sweep

RANDOM = {"sampler": "random", "trials": 12, "epochs": 4, "params": {"x": {"float": [-3, 3]}}}

# Loaded by every process of a run. Counts the writes to the study across all of them, and kills the
# whole run just before the chosen one. A journal write is torn halfway.
CRASH_AT_WRITE = """
import os, signal, sys

counter, crash_at = os.environ["WRITE_COUNTER"], int(os.environ["CRASH_AT"])
os.environ.setdefault("COORDINATOR", str(os.getpid()))
tally = os.open(counter, os.O_RDWR | os.O_APPEND | os.O_CREAT)

def is_time():
    os.write(tally, b".")
    return os.lseek(tally, 0, os.SEEK_CUR) >= crash_at

def crash():
    os.kill(int(os.environ["COORDINATOR"]), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)

def hook(event, arguments):
    if event in ("os.remove", "os.rmdir") and arguments[1] != -1:
        path = os.readlink(f"/proc/self/fd/{arguments[1]}")
    elif event in ("os.rename", "os.mkdir", "os.rmdir", "os.remove"):
        path = str(arguments[0])
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = str(arguments[0])
    else:
        return
    if "/runs/s/" in path and is_time():
        crash()

def pwrite(descriptor, content, offset, whole=os.pwrite):
    if is_time():
        whole(descriptor, content[: len(content) // 2], offset)
        crash()
    return whole(descriptor, content, offset)

sys.addaudithook(hook)
os.pwrite = pwrite
"""


def twin(project, tmp_path_factory, body="pass", **keys):
    """Sets `project` up, and returns the same study run without a break."""
    project.counter(body, **keys)
    with closing(Project(tmp_path_factory.mktemp("whole"))) as whole:
        whole.counter(**{**keys, "workers": 1}).run()
    return whole


def crash_and_resume(root, write, whole):
    """False once `write` lies beyond the run's last one."""
    with closing(Project(root)) as project:
        project.counter(**whole.keys)
        project.write("hooks/sitecustomize.py", CRASH_AT_WRITE)
        variables = {
            "PYTHONPATH": os.pathsep.join([str(root / "hooks"), os.environ.get("PYTHONPATH", "")]),
            "WRITE_COUNTER": str(root / "writes"),
            "CRASH_AT": str(write),
        }
        process = project.start(env=variables)
        output = process.communicate()[0]
        assert process.returncode in (0, -signal.SIGKILL), output
        sweep.run(root / "s.yaml", dir=project.study, quiet=True)
        assert_same_study(project, whole)
        assert len(project.trained()) <= len(whole.trained()) + 1
        return process.returncode != 0


def test_a_crash_at_every_write_loses_at_most_one_epoch(tmp_path):
    whole = Project(tmp_path / "whole")
    whole.counter(params={"x": [2]}, epochs=2, workers=1, checkpoints={"keep": 1}).run()
    write = 1
    while crash_and_resume(tmp_path / str(write), write, whole):
        write += 1
    assert write > 30


@pytest.mark.parametrize(("sampler", "workers"), [("random", 3), ("auto", 1)])
def test_kills_at_random_instants_change_nothing(project, tmp_path_factory, sampler, workers):
    keys = {**RANDOM, "sampler": sampler, "workers": workers, "trials": 14}
    whole = twin(project, tmp_path_factory, "time.sleep(0.02)", **keys)
    kills = kill_until_finished(project, seed=1, longest_wait=0.6 / workers**1.5)
    assert kills >= 2
    assert_same_study(project, whole)
    assert len(project.trained()) <= len(whole.trained()) + kills * workers


def test_checkpoints_supply_the_reports_that_the_journal_missed(project, tmp_path_factory):
    freeze = """
        coordinator = __import__("psutil").Process(os.getppid()).ppid()
        if epoch == 2 and once("frozen"):
            os.kill(coordinator, signal.SIGSTOP)
        if epoch == 6 and once("killed"):
            os.kill(coordinator, signal.SIGKILL)
            time.sleep(60)
    """
    keys = {"params": {"x": [0]}, "epochs": 7, "checkpoints": {"every": 2}, "score": "last"}
    whole = twin(project, tmp_path_factory, freeze, **keys)
    project.start().communicate()
    assert len(project.events("epoch")) <= 1
    project.run()
    assert_same_study(project, whole)
    assert [epoch for _, epoch in project.trained()] == [1, 2, 3, 4, 5, 5, 6, 7]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_says_how_to_continue(project, number, status):
    keys = {"epochs": 10_000, "checkpoints": {"every": 10_000}, "score": "last", "retries": 0}
    project.counter("time.sleep(0.01)", params={"x": [0, 1]}, **keys)
    process = project.start("run", "s.yaml", "--fresh")
    wait_until(lambda: {(0, 3), (1, 3)} <= set(project.trained()))
    os.killpg(process.pid, number)
    output = process.communicate(timeout=30)[0]
    assert process.returncode == status
    assert output.rstrip().endswith("-m sweep run s.yaml")
    assert list(project.results["status"]) == ["interrupted"] * 2

    project.run("--epochs", project.results["epochs"].max() + 2)
    assert list(project.results["status"]) == ["complete"] * 2
    assert len(project.trained()) == len(set(project.trained())) == len(project.history)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_does_not_wait_for_a_stuck_trial(project, presses):
    process = project.counter("once('stuck'); time.sleep(600)").start()
    wait_until(lambda: project.events("start") and (project.root / "stuck").exists())
    for _ in range(presses):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    process.communicate(timeout=30)
    assert process.returncode == 130
    assert "interrupted" in set(project.results["status"])
    assert not any(event.get("crashed") for event in project.events("end"))


def test_nothing_outlives_a_killed_coordinator(project):
    stuck = """
        import ctypes
        subprocess.Popen(["sleep", "600"])
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        once(f"stuck-{trial.number}")
        ctypes.PyDLL(None).sleep(600)
    """
    process = project.counter(stuck).start()
    wait_until(lambda: len(list(project.root.glob("stuck-*"))) == len(project.events("start")) == 2)
    assert [trial.status for trial in sweep.load(project.study)][:2] == ["running"] * 2
    refusal = project.run(expect=2)
    assert "already running" in refusal and f"process {process.pid}" in refusal

    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert len(family) >= 7
    process.kill()
    wait_until(lambda: not any(map(is_alive, family)), 5)
    assert "Warning" not in process.communicate()[0]
    assert [trial.status for trial in sweep.load(project.study)][:2] == ["interrupted"] * 2


def test_a_finished_trial_whose_model_missed_the_disk_is_redone(project, tmp_path_factory):
    whole = twin(project, tmp_path_factory)
    project.run()
    journal = project.study / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(line for line in lines if '"synced"' not in line))
    (sweep.load(project.study)[1].checkpoint / "total").write_text("")
    assert "lost a checkpoint" in project.run()
    assert_same_study(project, whole)
    assert project.trained()[12:] == [(1, 3)]


@pytest.mark.parametrize("program", ["python", "env python"])  # on a pipe, and on a terminal
def test_a_worker_that_lags_behind_its_command_loses_no_line_when_it_dies(project, program):
    project.write(
        "t.py",
        """
        import os, pathlib, signal, sys, time
        folder = pathlib.Path(sys.argv[1])
        if (folder / "saved").exists():
            sys.exit(print("epoch=5 loss=5"))
        print("epoch=1 loss=1")
        while not list(folder.glob("checkpoints/*/output.json")):
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(os.getppid(), signal.SIGSTOP)
        for epoch in (2, 3, 4):
            print(f"epoch={epoch} loss={epoch}")
        (folder / "saved").touch()
        time.sleep(100)
        """,
    )
    project.sweep(command=f"{program} t.py {{dir}}", resume_args=[], minimize="loss", trials=1)
    process = project.start()
    wait_until(lambda: list(project.study.glob("trials/*/saved")))
    process.kill()
    process.communicate()
    project.run()
    assert list(project.history["loss"]) == [1, 2, 3, 4, 5]


def test_a_killed_coordinator_loses_no_line_of_a_command(project):
    project.write(
        "t.py",
        """
        import os, sys, time
        saved = os.path.join(sys.argv[1], "epoch")
        for epoch in range(int(open(saved).read()) + 1 if os.path.exists(saved) else 1, 151):
            print(f"epoch={epoch} loss={1 / epoch}")
            time.sleep(0.01)
            with open(saved + ".new", "w") as file:
                file.write(str(epoch))
            os.replace(saved + ".new", saved)
        """,
    )
    project.sweep(command="python t.py {dir}", resume_args=[], minimize="loss", trials=1)
    for _ in range(3):
        before, process = len(project.events("epoch")), project.start()
        wait_until(lambda: len(project.events("epoch")) > before or process.poll() is not None)  # noqa: B023
        process.kill()
        process.communicate()
        time.sleep(0.5)
    project.run()
    assert list(project.history["epoch"]) == list(range(1, 151))

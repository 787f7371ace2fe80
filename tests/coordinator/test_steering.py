"""`add` and `stop`, from another process, on real runs."""

import json
import shutil
import subprocess
import threading

import psutil
import pytest
from support import is_alive, own_mounts, wait_until

import sweep

RANGE = {"x": {"float": [0, 4]}}
# Each epoch after the first waits for the file `go`, or else for a file of the trial's own.
GATED = """
while epoch > 1 and not ((HERE / "go").exists() or (HERE / f"go-{trial.number}").exists()):
    time.sleep(0.02)
"""


def started(project, count):
    """A run, once so many of the study's trials have reported."""
    process = project.start()
    wait_until(lambda: len({event["trial"] for event in project.events("epoch")}) >= count)
    return process


def finish(project, process, status=0):
    project.write("go", "")
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status, output
    return output


def test_an_added_configuration_goes_next_and_on_top_of_the_budget(project):
    project.counter(GATED, sampler="random", trials=4, workers=1, params=RANGE)
    process = started(project, 1)
    assert "will be tried next" in project.cli("add", "s.yaml", "x=1e-0")
    added = wait_until(lambda: [e for e in project.events("trial") if "request" in e])[0]["trial"]
    finish(project, process)
    assert list(dict.fromkeys(trial for trial, _ in project.trained()))[1] == added
    results = project.results
    assert len(results) == 5 and list(results.x[results.added]) == [1.0]
    assert sweep.load(project.study).best.number == added
    assert "already, as trial" in project.cli("add", "s.yaml", "x=1")
    assert "Nothing is left" in project.run()
    project.run("--trials", "2")
    assert sweep.load(project.study).best.number == added


def test_a_request_counts_once_wherever_a_kill_lands(project):
    project.counter(sampler="random", trials=2, repeats=2, params=RANGE | {"y": ["a", "007"]}).run()
    project.cli("add", project.study, "y=007")
    assert "Waiting for the next run: 1 request" in project.cli("status", "s.yaml")
    requests, journal = project.study / ".requests", project.study / "journal.jsonl"
    shutil.copytree(requests, project.root / "kept")
    project.run()
    assert not list(requests.iterdir())
    lines = journal.read_text().splitlines(keepends=True)
    first = next(index for index, line in enumerate(lines) if '"request"' in line)
    for end in (len(lines), first + 1, first):  # the file is still there, and the journal cut
        for event in project.events("trial")[4:] if end < len(lines) else ():
            shutil.rmtree(project.study / "trials" / event["name"])
        journal.write_text("".join(lines[:end]))
        shutil.copytree(project.root / "kept", requests, dirs_exist_ok=True)
        project.run()
        added = project.results.query("added")
        assert list(added.y) == ["007", "007"] and set(added.status) == {"complete"}
        assert len(project.results) == 6


def test_what_cannot_be_added_is_refused_at_once_or_by_the_run_that_finds_it(project):
    params = RANGE | {"n": [1, 2, 3]}
    project.counter(sampler="random", trials=1, params=params, constraints=["n != 2"]).run()
    for pair, cause in [("x=9", "outside"), ("z=1", "no such"), ("n=2", "n != 2"), ("x", "=VALUE")]:
        assert cause in project.cli("add", "s.yaml", pair, expect=2)
    project.sweep(params=params | {"x": {"float": [0, 10]}})
    sweep.load(project.study).add(x=9)
    project.sweep(params=params)
    assert "x=9.0 was not added" in project.run()
    assert len(project.results) == 1


def test_a_study_that_was_loaded_earlier_adds_to_the_space_of_todays_run(project):
    project.counter(GATED, sampler="random", trials=1, epochs=1, params=RANGE).run()
    study = sweep.load(project.study)
    process = started(project.sweep(params={"x": {"float": [0, 9]}}, epochs=2, trials=2), 2)
    study.add(x=9)
    finish(project, process)
    assert list(project.results.query("added").x) == [9]


def test_an_added_trial_trains_though_the_target_is_met(project):
    project.counter(stop={"target": 1}, workers=1, scheduler="asha").run()
    sweep.load(project.study).add({"x": 3})
    project.run()
    assert project.results.query("x == 3")[["status", "epochs"]].values.tolist() == [
        ["complete", 3]
    ]


def test_a_suggested_parameter_can_be_given(project):
    project.write("f.py", "def f(t):\n    return t.suggest_float('x', 1e-3, 1, log=True)")
    project.sweep(function="f.py:f", minimize="loss", trials=3, workers=1).run()
    sweep.load(project.study).add(x=float(project.results.x.min()) * 1.001)
    project.run()
    results = project.results
    assert len(results) == 4 and results.score[3] == results.x[3] == results.x.min() * 1.001


def test_suggested_values_are_added_once_and_an_unused_one_is_named(project):
    body = "t.suggest_float('x', 0, 1) if t.suggest_categorical('k', 'ab') == 'a' else 2"
    project.write("f.py", f"def f(t):\n    return {body}".replace("'ab'", "['a', 'b']"))
    project.sweep(function="f.py:f", minimize="loss", trials=6, workers=1).run()
    for k in "aab":
        sweep.load(project.study).add(k=k, x=0.5)
    assert "trial 7's function never asked for x" in project.run()
    assert list(project.results.query("added").k) == ["a", "b"]


def test_an_added_trial_outlasts_the_undoing_of_an_edit(project):
    project.counter(sampler="random", trials=2, params=RANGE).run()
    sweep.load(project.study).add(x=1)
    project.run("--trials", "3")
    project.run()
    assert sweep.load(project.study).best.params == {"x": 1}


@pytest.mark.parametrize("keys", [{}, {"scheduler": {"asha": {"min_resource": 3}}}])
def test_a_stopped_trial_ends_at_its_next_report_for_good(project, keys):
    project.counter(GATED, epochs=9, **keys)
    process = started(project, 2)
    assert "next report" in project.cli("stop", "s.yaml", "1")
    wait_until(lambda: project.events("stop"))
    finish(project, process)
    project.run("--epochs", "12", "--retry-failed")
    assert project.results.status[1] == "pruned"
    assert [epoch for trial, epoch in project.trained() if trial == 1] == [1, 2]
    assert sweep.load(project.study).best.number != 1
    assert "ended already" in project.cli("stop", "s.yaml", "1")
    assert "no trial 9" in project.cli("stop", "s.yaml", "9", expect=2)


def test_a_stop_survives_a_kill(project):
    process = started(project.counter(GATED), 2)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    wait_until(lambda: not any(is_alive(worker.pid) for worker in workers))  # or they see `go`
    sweep.load(project.study).stop(0)
    assert "not running" in project.cli("stop", "s.yaml")  # which the next run must not obey
    project.write("go", "")
    project.run()
    assert list(project.results.status) == ["pruned", "complete", "complete", "complete"]
    assert [epoch for trial, epoch in project.trained() if trial == 0] == [1]


def test_stop_ends_the_run_as_ctrl_c_does(project):
    process = started(project.counter("time.sleep(0.05)", epochs=100_000), 2)
    project.cli("stop", "s.yaml")
    assert "To continue" in finish(project, process, 130)
    counts = json.loads(project.cli("status", "s.yaml", "--json"))["counts"]
    assert counts["interrupted"] == 2


def test_a_machine_with_another_name_path_and_clock_steers_in_turn(project, tmp_path_factory):
    project.counter(GATED, sampler="random", trials=1, workers=1, epochs=2, params=RANGE)
    project.write("go-0", "")
    project.run()
    far = tmp_path_factory.mktemp("far")
    (far / "there").mkdir()
    script = (
        'hostname far && mount --bind "$1" there && mount -t tmpfs none "$1" && shift && exec "$@"'
    )
    slow = "import time; time.time_ns = lambda: 1; from sweep.cli import main; main()"

    def from_afar(*arguments):
        apart = [*own_mounts(), "--net", "--pid", "--uts", "--fork", "sh", "-c", script, "sh"]
        command = [*apart, project.root, project.python, "-c", slow, *arguments]
        done = subprocess.run(command, cwd=far, capture_output=True, text=True)
        return done.stdout + done.stderr

    sweep.load(project.study).add(x=1)
    assert "Did you mean there/runs/s?" in from_afar("add", "there/s.yaml", "x=2")
    assert "in the next run" in from_afar("add", "there/runs/s", "x=2")
    process = started(project, 2)
    assert "next report" in from_afar("stop", "there/runs/s", "1")
    assert "will end" in from_afar("stop", "there/runs/s")
    process.communicate(timeout=120)
    results = project.results
    assert (process.returncode, list(results.x[1:]), results.status[1]) == (130, [1, 2], "pruned")


def test_a_run_in_a_thread_returns_when_it_is_stopped(project):
    project.counter("time.sleep(0.05)", epochs=100_000)
    returned = []
    arguments = {"sweep": project.root / "s.yaml", "dir": project.study, "quiet": True}
    thread = threading.Thread(target=lambda: returned.append(sweep.run(**arguments)))
    thread.start()
    wait_until(lambda: project.events("epoch"))
    sweep.load(project.study).stop()
    thread.join()
    assert returned[0][0].status == "interrupted"

"""The machine's trouble is not a trial's failure, and silence is not success."""

import os
import shutil
import signal
import time

from support import wait_until

import sweep


def test_time_spent_suspended_does_not_count(project):
    process = project.counter("time.sleep(0.1)", timeout="2s", params={"x": [0]}, epochs=5).start()
    wait_until(project.trained)
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(3.5)
    os.killpg(process.pid, signal.SIGCONT)
    process.communicate()
    assert list(project.results["status"]) == ["complete"]


def test_a_trial_killed_for_memory_is_tried_again_alone(project):
    body = """
        if x == 0 and once("killed"): os.kill(os.getpid(), signal.SIGKILL)
        began = time.time()
        time.sleep(0.1)
        print(x, began, time.time(), file=open(HERE / "spans", "a"), flush=True)
    """
    project.counter(body, retries=0).run()
    assert set(project.results["status"]) == {"complete"}
    lines = (project.root / "spans").read_text().splitlines()
    spans = [tuple(map(float, line.split())) for line in lines]
    own = [time for x, *times in spans if x == 0 for time in times]
    assert all(end < min(own) or began > max(own) for x, began, end in spans if x)


def test_a_deleted_trial_folder_is_made_anew(project):
    project.counter().run()
    best = sweep.load(project.study).best
    total = (best.checkpoint / "total").read_text()
    shutil.rmtree(best.dir)
    assert "had been deleted" in project.run("--retry-failed")
    assert (best.dir / "params.json").exists()
    assert (sweep.load(project.study).best.checkpoint / "total").read_text() == total


def test_a_trainer_with_a_limit_of_its_own_goes_on_once_it_is_fixed(project):
    project.counter("if epoch > 3: return").run()
    assert "trained nothing after epoch 3" in project.run("--epochs", 5)
    project.counter().run("--epochs", 5, "--accept-changes")
    assert list(project.results["epochs"]) == [5] * 4


def test_a_start_that_did_not_run_is_named(project):
    project.counter(sampler="random", trials=2, params={"x": {"float": [0, 2]}}).run()
    assert "start_with did not run" in project.sweep(start_with=[{"x": 1.0}]).run()


def test_a_trainer_that_never_loads_its_checkpoint_starts_again(project):
    project.counter(score="last").run()
    whole = project.run("--epochs", 5) and list(project.results["total"])
    source = (project.root / "train.py").read_text()
    reads_settings = "if not (trial.dir / 'params.json').read_text() else"
    project.write("train.py", source.replace("if trial.checkpoint else", reads_settings))
    project.run("--fresh")
    assert "never looked at trial.checkpoint" in project.run("--epochs", 5)
    assert list(project.results["total"]) == whole


def test_workers_end_as_programs_do_and_trials_leave_nothing_to_the_next(project):
    project.write(
        "t.py",
        """
        import atexit, os, sys
        log = open("open.csv", "w")
        atexit.register(lambda: open("ended", "w").close())

        def train(trial):
            print(os.path.exists("t.py"), file=log)
            print("a line")
            os.chdir(trial.dir)
            with open("own.log", "w") as sys.stdout:
                return {"loss": 1, "caf\\udce9": 2}
        """,
    )
    keys = {"sampler": "grid", "workers": 1, "params": {"x": [0, 1, 2]}}
    project.sweep(function="t.py:train", minimize="loss", **keys).run()
    assert (project.root / "open.csv").read_text() == "True\n" * 3
    assert (project.root / "ended").exists()
    assert [trial.status for trial in sweep.load(project.study)] == ["complete"] * 3


def test_checkpoints_stay_near_keep_however_fast_they_come(project):
    body = "metrics['held'] = len(list(trial.dir.glob('checkpoints/epoch*')))"
    project.counter(body, epochs=1500, params={"x": [0]}).run()
    assert project.history["held"].max() < 20

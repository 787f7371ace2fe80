import shutil
import subprocess
import sys

import pytest
from support import is_alive, own_mounts, wait_until

import sweep

CRASHES = {
    "segfault": "import ctypes; ctypes.string_at(0)",
    "killed": "os.kill(os.getpid(), signal.SIGKILL)",
    "exit": "sys.exit(3)",
}


@pytest.mark.parametrize("crash", CRASHES)
def test_a_crash_costs_only_its_own_epoch(project, crash):
    body = f"""
        if epoch == 2 and (x == 3 or (x == 1 and once("crashed"))):
            {CRASHES[crash]}
    """
    output = project.counter(body, retries=2).run()
    assert list(project.results["status"]) == ["complete"] * 3 + ["failed"]
    assert sorted(project.trained()) == [(t, e) for t in range(3) for e in (1, 2, 3)] + [(3, 1)]
    assert [event["trial"] for event in project.events("start")].count(3) == 3
    cause = {"segfault": "Segmentation fault", "killed": "memory", "exit": "SystemExit: 3"}[crash]
    assert cause in project.results["error"][3] and cause in output


def test_an_exception_fails_one_trial_until_it_is_retried(project):
    project.counter("if x == 2 and epoch == 2 and once('raised'): raise ValueError('bad x')").run()
    failed = sweep.load(project.study)[2]
    assert (failed.status, failed.score) == ("failed", None)
    assert failed.error.startswith("ValueError: bad x (train.py:")
    assert "Traceback" in (failed.dir / "train.log").read_text()
    project.run()
    assert project.results["status"][2] == "failed"
    project.run("--retry-failed")
    assert set(project.results["status"]) == {"complete"}
    assert len(project.trained()) == 12


def test_timeout_ends_a_hung_trial_and_its_children(project):
    hang = """
        if x == 1 and epoch == 2:
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            (HERE / "child").write_text(str(child.pid))
            child.wait()
    """
    project.counter(hang, timeout="2s").run()
    assert list(project.results["status"]) == ["complete", "failed", "complete", "complete"]
    assert "timed out" in project.results["error"][1]
    assert [event["trial"] for event in project.events("start")].count(1) == 1
    wait_until(lambda: not is_alive(int((project.root / "child").read_text())), 5)


def test_the_same_failure_everywhere_stops_the_run_and_a_fix_needs_no_flag(project):
    project.counter("raise KeyError(f'no column {x}')", params={"x": list(range(30))})
    output = project.run(expect=1)
    assert "all failed the same way" in output and "Traceback" in output
    assert len(project.results) < 10
    project.counter().run()
    assert list(project.results["status"]) == ["complete"] * 30


def test_a_study_with_no_success_exits_1(project):
    assert "No trial succeeded" in project.counter("1 / 0").run(expect=1)


@pytest.mark.parametrize("metric", ["total", "loss", "val_loss"])
def test_a_diverged_trial_never_wins_and_keeps_its_finite_checkpoint(project, metric):
    body = f"""
        metrics["total"] += 100 * (x == 1)
        if x == 1 and epoch == 3:
            metrics["{metric}"] = float("inf" if "{metric}" == "total" else "nan")
    """
    project.counter(body, epochs=5, minimize=None, maximize="total").run()
    study = sweep.load(project.study)
    assert (study[1].status, study[1].score, study[1].epochs) == ("diverged", None, 3)
    assert study.best.number != 1
    assert study[1].checkpoint.name.startswith("epoch-0002")


def test_tpe_learns_to_avoid_divergence(project):
    body = "metrics['loss'] = float('nan') if x > 0 else 1.0 + random.Random(x).random()"
    keys = {"sampler": "tpe", "trials": 60, "epochs": 1, "workers": 1}
    project.counter(body, params={"x": {"float": [-1, 3]}}, **keys).run()
    assert (project.results["status"][30:] == "diverged").mean() < 0.5  # 0.75 by chance


def test_a_leaking_trainer_gets_a_fresh_worker(project):
    leak = """
        sys.leak = [*getattr(sys, "leak", []), b"x" * 400_000_000]
        metrics.update(held=len(sys.leak))
    """
    project.counter(leak, params={"x": list(range(6))}, epochs=1, workers=1).run()
    assert list(project.results["held"]) == [1, 2, 3, 4, 1, 2]


@pytest.mark.parametrize("harm", ["flip", "delete"])
def test_a_bad_checkpoint_falls_back_to_the_one_before(project, harm):
    project.counter(params={"x": [0]}).run()
    before, latest = project.history, sweep.load(project.study)[0].checkpoint
    if harm == "flip":
        (latest / "total").write_text("9" + (latest / "total").read_text()[1:])
    else:
        shutil.rmtree(latest)
    assert "damaged or missing, so it goes on from epoch 2" in project.run("--epochs", 4)
    assert [epoch for _, epoch in project.trained()] == [1, 2, 3, 3, 4]
    assert list(project.history["total"][:3]) == list(before["total"])


def test_a_failed_save_does_not_hide_the_error_before_it(project):
    body = """
        try:
            raise ValueError("the real cause")
        finally:
            trial.report(metrics, save=lambda folder: open(folder / "no/such", "w"))
    """
    project.counter(body, params={"x": [0]}).run(expect=1)
    assert "the real cause" in project.results["error"][0]


@pytest.mark.parametrize("size", [100_000, 0], ids=["checkpoint", "journal"])
def test_a_full_disk_stops_the_run_and_it_resumes(project, size):
    project.write(
        "train.py",
        f"""
        def train(trial):
            save = lambda folder: (folder / "weights").write_bytes(bytes({size}))
            for epoch in trial.epochs():
                metrics = {{f"metric_{{n}}": n for n in range(0 if {size} else 500)}}
                trial.report({{"loss": 1 / epoch, **metrics}}, save if {size} else None)
        """,
    )
    project.sweep(function="train.py:train", minimize="loss", sampler="grid", epochs=10)
    project.sweep(params={"x": list(range(8))}, workers=2)
    script = """
        mkdir disk && mount -t tmpfs -o size=500k tmpfs disk || exit
        "$0" -m sweep run s.yaml --dir disk/s; echo "exit $?"
        mount -o remount,size=50m disk
        "$0" -m sweep run s.yaml --dir disk/s; echo "exit $?"
        mkdir runs && cp -r disk/s runs/s
    """
    command = [*own_mounts(), "sh", "-c", f"exec 2>&1; {script.strip()}", sys.executable]
    output = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout
    full, _, resumed = output.partition("exit 1")
    assert "is full" in full and "Traceback" not in output and "exit 0" in resumed, output
    assert list(project.results["status"]) == ["complete"] * 8
    assert len(project.history) == 80


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [(0, '{"format":3}', "from a newer sweep"), (4, '{"event":"ep\0\0', "journal.jsonl:5")],
)
def test_a_newer_or_damaged_journal_is_refused_and_untouched(project, line, text, message):
    project.counter().run()
    journal = project.study / "journal.jsonl"
    lines = journal.read_text().splitlines()
    lines[line] = text
    journal.write_text(content := "\n".join(lines) + "\n")
    assert message in project.run(expect=2)
    assert journal.read_text() == content


def test_an_objective_that_is_never_reported_lists_what_was(project):
    output = project.counter(minimize="los", workers=1).run(expect=2)
    assert "s.yaml:2: minimize: the trainer never reports los. It reports loss, total." in output
    project.sweep(minimize="loss").run()
    assert set(project.results["status"]) == {"complete"}
    assert len(project.trained()) == 12


def test_report_takes_numpy_scalars_and_late_metrics_but_nothing_else(project):
    body = """
        import numpy as np
        metrics["loss"] = np.float32(0.5)
        if epoch == 3:
            metrics["late"] = [np.array(7), np.int64(7), np.ones(2), "7"][x]
    """
    project.counter(body).run()
    assert list(project.results["status"]) == ["complete"] * 2 + ["failed"] * 2
    assert all("'late' must be one number" in error for error in project.results["error"][2:])
    assert list(project.history.query("trial == 0")["late"].fillna(-1)) == [-1, -1, 7]


def test_any_full_disk_stops_the_run_and_errors_keep_no_password(project):
    body = """
        if x == 1 and once("full"): raise OSError(28, "No space")
        if x == 2: raise OSError(5, "Gone", "nfs://me:secret@host/x")
    """
    assert "full" in project.counter(body, workers=1).run(expect=1)
    project.run()
    assert list(project.results["status"]) == ["complete", "complete", "failed", "complete"]
    assert "nfs://***@host" in project.results["error"][2]


def test_a_trainer_may_do_as_it_likes_with_its_folder_and_its_reports(project):
    project.write(
        "train.py",
        """
        import os, shutil
        import numpy as np

        def train(trial):
            assert os.path.exists("s.yaml")
            shutil.rmtree(trial.dir)
            os.chdir("/")
            for epoch in trial.epochs():
                number = [np.int64(epoch), epoch, epoch / 2][trial.params["x"]]
                trial.report({"loss": 1}, lambda _: None, epoch=number, last=np.False_)
            trial.report({"test": 3})
            (trial.dir / "exported").touch()
        """,
    )
    keys = {"sampler": "grid", "epochs": 2, "workers": 1, "params": {"x": [0, 1, 2]}}
    project.sweep(function="train.py:train", minimize="loss", score="last", **keys).run()
    assert list(project.results["test"][:2]) == [3, 3]
    assert "epoch is a whole number" in project.results["error"][2]
    assert len(list(project.study.glob("trials/*/exported"))) == 2

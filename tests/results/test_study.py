import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from support import REPOSITORY

import sweep


def test_the_main_job(project):
    file = REPOSITORY / "sweeps/logreg.yaml"
    output = project.cli("run", file)
    study = sweep.load(project.root / "runs/logreg")
    assert study.best.score >= 0.94
    assert study[0].params.items() >= {"optimizer": "sgd", "lr": 0.01, "batch_size": 100}.items()
    assert study[0].dir.name.startswith("optimizer=sgd,lr=0.01,")
    assert "results.parquet" in output and "tensorflow" not in output.lower()
    script = (
        f"import sweep, sys; sweep.run({str(file)!r}).results; print('tensorflow' in sys.modules)"
    )
    again = subprocess.check_output([sys.executable, "-c", script], cwd=project.root, text=True)
    assert "Nothing is left to train" in again and again.endswith("False\n")


def test_results_are_typed_by_the_space(project):
    params = {
        "x": {"int": [0, 1]},
        "rate": [0.5, 1],
        "flag": [True, False],
        "layers": {"value": [128, 64]},
        "mixed": {"choice": [1, "auto"], "when": {"flag": True}},
        "loss": "hinge",
        "seed": 5,
    }
    body = "metrics.update(score=1, tensorflow='tensorflow' in sys.modules)"
    project.counter(body, params=params, epochs=1).run()
    schema = pq.read_schema(project.study / "results.parquet")
    assert " ".join(f"{field.name}:{field.type}" for field in schema) == (
        "trial:int64 status:string score:double best_epoch:int64 epochs:int64 seconds:double "
        "seed:int64 dir:string error:string x:int64 rate:double flag:bool layers:string "
        "mixed:string param_loss:string param_seed:int64 loss:double total:double "
        "metric_score:double tensorflow:double"
    )
    results = project.results
    assert len(results) == 12 and not results["tensorflow"].any()
    assert list(results["mixed"].isna()) == list(~results["flag"])
    assert list(project.history)[:4] == ["trial", "epoch", "seconds", "loss"]
    assert sweep.load(project.study).results.equals(results)


@pytest.mark.parametrize("sampler", ["auto", "tpe", "random"])
def test_an_exhausted_space_ends_the_run(project, sampler):
    params = {"x": {"int": [0, 6]}, "y": {"choice": ["a", "b"], "when": {"x": [0, 1]}}}
    output = project.counter(sampler=sampler, trials=50, params=params, epochs=1).run()
    assert "exhausted" in output
    assert len(project.results.drop_duplicates(["x", "y"])) == len(project.trained()) == 9


def test_start_with_comes_first_and_only_once(project):
    params = {"x": {"float": [0, 1]}, "y": ["a", "b", "c"]}
    starts = [{"x": 0.5, "y": "c"}, {"y": "b"}]
    project.counter(sampler="auto", trials=1, params=params, start_with=starts).run()
    project.run("--trials", 4)
    assert list(project.results["y"][:2]) == ["c", "b"]
    assert list(project.results["x"] == 0.5) == [True, False, False, False]


def test_a_grid_of_a_billion_starts(project):
    params = {name: {"int": [1, 1000]} for name in "xyz"}
    project.counter(params=params, trials=10, epochs=1).run()
    assert len(project.results) == 10
    assert "1,000,000,000 configurations" in project.cli("check", "s.yaml")


def test_any_text_gives_one_folder_inside_the_study(project):
    texts = [
        "../../up",
        "a/b",
        "/",
        "..",
        "Ünï",
        "unï",
        "日本語",
        "中文",
        "$(rm -rf) *",
        "x" * 999,
        "",
    ]
    project.counter(params={"../name": texts}, epochs=1).run()
    folders = list((project.study / "trials").iterdir())
    stored = [json.loads((folder / "params.json").read_text())["../name"] for folder in folders]
    assert sorted(stored) == sorted(texts)
    assert len({folder.name.lower() for folder in folders}) == len(texts)


def test_a_free_worker_does_not_wait_for_a_busy_one(project):
    body = """
        while x == 0 and not (HERE / "last").exists():
            time.sleep(0.01)
        x == 3 and once("last")
    """
    project.counter(body, timeout="60s").run()
    assert set(project.results["status"]) == {"complete"}


def test_results_can_be_read_throughout_a_run(project):
    body = "(HERE / 'enough').exists() or time.sleep(0.05)"
    process, sizes = project.counter(body, params={"x": [0]}, epochs=2000).start(), set()
    while len(sizes) < 3 and process.poll() is None:
        if (project.study / "history.parquet").exists():
            sizes.add(len(project.history))
    project.write("enough", "")
    assert process.wait() == 0 and len(sizes) == 3


def test_a_returned_objective_is_the_score(tmp_path):
    def train(trial):
        if trial.params["style"] == "loop":
            for epoch in trial.epochs():
                trial.report({"loss": 1 / epoch})
        return 0.25 if trial.params["style"] == "number" else {"loss": 0.75, "test": 2}

    params = {"style": ["number", "mapping", "loop"]}
    keys = {"function": train, "minimize": "loss", "sampler": "grid", "epochs": 2, "params": params}
    results = sweep.run({**keys, "dir": tmp_path / "s"}, quiet=True).results
    assert list(results["score"]) == [0.25, 0.75, 0.75]
    assert list(results["epochs"]) == [1, 1, 2] and list(results["test"][1:]) == [2, 2]


def test_check_and_debug_leave_nothing_behind(project):
    project.counter("print('in', os.getpid())")
    assert "x=0_" in project.cli("check", "s.yaml") and not project.trained()
    process = project.start("run", "s.yaml", "--debug")
    output = process.communicate()[0]
    assert f"in {process.pid}" in output and "epoch 3" in output and process.returncode == 0
    assert not (project.root / "runs").exists()


def test_a_folder_with_someone_elses_results_is_refused(project):
    project.counter().write("runs/s/results.parquet", "theirs")
    assert "not part of a study" in project.run(expect=2)
    assert (project.study / "results.parquet").read_text() == "theirs"


def test_a_file_system_without_locks_can_be_read_but_not_run_on(project):
    project.counter().run()
    lustre = """
        import errno, fcntl, os

        def flock(*_):
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

        fcntl.flock = flock
    """
    without = {"PYTHONPATH": str(project.write("site/sitecustomize.py", lustre).parent)}
    assert "4 complete" in project.cli("status", "s.yaml", env=without)
    assert "`-o flock` for Lustre" in project.run(env=without, expect=1)

import ast
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY, own_mounts

import sweep
from sweep.spec.schema import Spec
from sweep.store.journal import Journal
from sweep.usercode.fingerprints import fingerprint_code


def newly_trained(project, *flags, **keys):
    before = len(project.trained())
    project.output = project.sweep(**keys).run(*flags)
    return sorted(project.trained()[before:])


def kept(project, number):
    folder = sweep.load(project.study)[number].dir / "checkpoints"
    return sorted(int(path.name[6:10]) for path in folder.iterdir())


def test_harmless_edits_train_nothing(project):
    project.counter().run()
    source = project.root / "train.py"
    source.write_text(f'"""Docs."""\n# a comment\n{source.read_text()}'.replace(" += ", "+="))
    keys = {"workers": 1, "stack": 4, "checkpoints": {"keep": 5}, "params": {"x": [3, 2, 1, 0]}}
    assert newly_trained(project, **keys) == []
    assert "Resuming study runs/s" in project.output
    assert "current" not in project.results


def test_growth_trains_only_what_is_new(project):
    project.counter(epochs=10, params={"x": [0, 1]}).run()
    folders = list(project.results["dir"])
    assert newly_trained(project, epochs=20) == [(t, e) for t in (0, 1) for e in range(11, 21)]
    assert {t for t, _ in newly_trained(project, params={"x": [5, 0, 1]})} == {2}
    assert {t for t, _ in newly_trained(project, repeats=2)} == {3, 4, 5}
    assert list(project.results["dir"][:2]) == folders
    assert list(project.results["seed"]) == [0, 0, 0, 1, 1, 1]
    assert len(project.history) == 6 * 20


def test_more_trials_continue_the_same_draws_and_fewer_delete_nothing(project, tmp_path):
    project.counter(sampler="random", trials=3, params={"x": {"float": [0, 1]}}).run()
    assert {trial for trial, _ in newly_trained(project, trials=5)} == {3, 4}
    assert newly_trained(project, trials=2, epochs=1) == []
    assert len(project.history) == 15
    at_once = sweep.run(project.root / "s.yaml", trials=5, dir=tmp_path / "other", quiet=True)
    assert list(at_once.results["x"]) == list(project.results["x"])


def test_more_epochs_leave_early_stops_and_restart_dropped_trials(project):
    project.counter("if x == 3 and epoch == 2: break", checkpoints={"top": 1}).run()
    assert [kept(project, number) for number in range(4)] == [[], [2, 3], [], []]
    with pytest.raises(sweep.SweepError, match="top or `sweep clean` removed"):
        sweep.load(project.study)[0].find_checkpoint()
    again = [(trial, epoch) for trial in (0, 2) for epoch in (1, 2, 3, 4)]
    assert newly_trained(project, epochs=4) == sorted([*again, (1, 4)])
    assert "2 trials will start again" in project.output and "Warning" not in project.output
    assert len(project.history) == 13


def test_trials_outside_a_new_space_stay_but_do_not_count(project):
    project.counter(sampler="random", trials=4).run()
    trained = newly_trained(project, params={"x": {"float": [1.5, 9]}})
    results = project.results
    assert {trial for trial, _ in trained} == {4, 5}
    assert list(results["current"]) == list(results["x"] >= 1.5)
    assert sweep.load(project.study).best.params["x"] >= 1.5
    assert "no longer counted: 2 trials" in project.output


def test_a_new_sampler_or_objective_needs_no_training(project):
    project.counter(epochs=5).run()
    assert newly_trained(project, sampler="tpe", trials=4, minimize="total") == []
    study = sweep.load(project.study)
    assert study.best.score == study.history["total"].min() and study.best.best_epoch == 1
    with pytest.raises(sweep.SweepError, match=r"epoch 1 was not kept.*4, 5"):
        study.best.find_checkpoint()
    assert "It reports loss, total" in project.sweep(minimize="error").run(expect=2)
    assert sweep.load(project.study).best.score == study.best.score


def test_another_seed_or_trainer_is_refused_until_fresh(project):
    project.counter().run()
    journal = (project.study / "journal.jsonl").read_bytes()
    shutil.copy(project.root / "train.py", project.root / "other.py")
    assert "other.py:train" in project.sweep(function="other.py:train").run(expect=2)
    assert "seed 0, not 7" in project.sweep(function="train.py:train", seed=7).run(expect=2)
    assert len(newly_trained(project, "--fresh")) == 12
    assert (project.root / "runs/s.old-1/journal.jsonl").read_bytes() == journal


def test_a_change_in_imported_source_needs_accepting(project):
    project.write("lib/scale.py", "FACTOR = 1")
    project.counter("from lib import scale; metrics['factor'] = scale.FACTOR").run()
    project.write("lib/scale.py", "FACTOR = 2")
    assert "lib/scale.py changed" in project.sweep(params={"x": [0, 1, 2, 3, 4]}).run(expect=2)
    project.run("--accept-changes")
    assert list(project.results["revision"]) == [0, 0, 0, 0, 1]
    assert list(project.results["factor"]) == [1, 1, 1, 1, 2]


def test_an_edit_during_a_run_reaches_no_worker(project):
    project.write("scale.py", "FACTOR = 1")
    body = """
        if x == 1 and once("edited"):
            (HERE / "scale.py").write_text("FACTOR = 2")
            os._exit(1)
        import scale
        metrics["factor"] = scale.FACTOR
    """
    project.counter(body, workers=1).run()
    assert set(project.history["factor"]) == {1}


def test_a_moved_study_loads_and_resumes(project):
    project.counter().run()
    assert str(project.root) not in (project.study / "journal.jsonl").read_text()
    moved = project.study.rename(project.root / "my [old] runs, lr=1")
    assert (sweep.load(moved).best.checkpoint / "total").exists()
    assert newly_trained(project, "--dir", moved, epochs=4) == [(trial, 4) for trial in range(4)]


def test_a_read_only_study_loads(project):
    project.counter().run()
    script = 'mount --bind -o ro runs runs && "$0" -m sweep best runs/s'
    command = [*own_mounts(), "sh", "-c", script, sys.executable]
    assert "x=1_" in subprocess.check_output(command, cwd=project.root, text=True)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, [2, 7, 8]),
        ({"keep": 1}, [2, 8]),
        ({"every": 3, "keep": 9}, [1, 2, 3, 6, 8]),
        ({"every": "1h", "keep": 9}, [1, 2, 8]),
        ({"keep": 1, "keep_every": "10ms"}, [1, 2, 3, 4, 5, 6, 7, 8]),
        ({"keep": 1, "keep_every": "1h"}, [2, 8]),
    ],
)
def test_every_policy_keeps_the_best_and_the_latest(project, policy, expected):
    body = "time.sleep(0.02); metrics['loss'] = abs(epoch - 2)"
    project.counter(body, params={"x": [0]}, epochs=8, checkpoints=policy).run()
    best = sweep.load(project.study).best
    assert kept(project, 0) == expected
    assert float((best.checkpoint / "total").read_text()) == best.metrics["total"]


def test_stop_target_ends_the_run_with_that_trial_as_best(project):
    keys = {"workers": 1, "epochs": 50, "stop": {"target": 0.3}}
    assert "stop.target" in project.counter("time.sleep(0.01 * x)", **keys).run()
    best = sweep.load(project.study).best
    assert best.number == 1 and best.score <= 0.3 and best.checkpoint.exists()
    assert newly_trained(project) == []


def test_stop_after_leaves_the_rest_for_the_next_run(project):
    keys = {"epochs": 100_000, "stop": {"after": "1s"}}
    assert "stop.after" in project.counter("time.sleep(0.01)", **keys).run()
    assert "complete" not in {trial.status for trial in sweep.load(project.study)}


@pytest.mark.parametrize(("name", "done"), [("finished", 12), ("interrupted", 7)])
def test_studies_of_format_1_open_and_resume(project, name, done):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", project.root, dirs_exist_ok=True)
    before = sweep.load(project.root / name)
    assert len(before.history) == done
    assert (before.best.params, before.best.score) == ({"x": 1, "kind": "a"}, 1 / 3)
    project.cli("run", "s.yaml", "--dir", name, "--epochs", 4)
    after = sweep.load(project.root / name)
    assert [trial.dir for trial in after][: len(before)] == [trial.dir for trial in before]
    assert list(after.history["count"]) == [1, 2, 3, 4] * 4
    assert len(project.trained()) == 16 - done


def test_top_never_drops_the_last_checkpoints_after_an_edit(project):
    project.counter(checkpoints={"top": 1}).run()
    project.sweep(minimize=None, maximize="loss", trust_direction=True).run()
    assert kept(project, 1) == [2, 3]
    project.sweep(maximize=None, minimize="loss", repeats=2).run()
    assert sweep.load(project.study).best.checkpoint.exists()


def test_a_trainer_that_skips_reports_is_still_finished(project):
    project.counter("if epoch % 5: continue", epochs=7).run()
    starts = len(project.events("start"))
    assert "Nothing is left" in project.run() and len(project.events("start")) == starts


@pytest.mark.parametrize(("keys", "extended"), [({"trials": 1}, 1), ({"stop": {"target": 9}}, 0)])
def test_more_epochs_reopen_only_what_will_train(project, keys, extended):
    project.counter().run()
    assert len(newly_trained(project, epochs=4, **keys)) == extended
    assert set(project.results["status"]) == {"complete"}


def test_a_trainer_that_learns_to_report_the_objective_starts_again(project):
    project.counter(minimize="error").run(expect=2)
    project.counter("metrics['error'] = x").run()
    assert list(project.results["score"]) == [0, 1, 2, 3]
    assert project.history["metric_error"].notna().all() and len(project.history) == 12


def test_source_on_the_python_path_counts(project):
    path = {"PYTHONPATH": str(project.write("src/scale.py", "FACTOR = 1").parent)}
    project.counter("import scale").run(env=path)
    project.write("src/scale.py", "FACTOR = 2")
    assert "src/scale.py changed" in project.run(env=path, expect=2)


def test_a_trial_keeps_the_default_that_it_trained_with():
    def run(defaults, **params):
        spec = Spec(function="f.py:f", minimize=["loss"], trials=1, params=params).model_dump()
        journal.record(
            {
                "event": "run",
                "spec": spec,
                "time": 0,
                "base": ".",
                "defaults": defaults,
                "sources": {},
                "revision": 0,
            }
        )

    journal = Journal(None)
    run({"units": 128})
    journal.record({"event": "trial", "trial": 0, "name": "0", "params": {}, "seed": 0})
    run({"units": 256})
    assert journal.state.trials[0].configuration is None
    run({"units": 256}, units=[128, 256])
    assert journal.state.trials[0].configuration == {"units": 128}


def test_a_library_installed_on_the_python_path_does_not_count(project):
    path = {"PYTHONPATH": str(project.write("libs/scale.py", "FACTOR = 1").parent)}
    project.write("libs/mine.py", "")
    project.counter("import scale, mine").run(env=path)
    project.write("libs/scale-1.0.dist-info/RECORD", "scale.py,,\n")
    project.run(env=path)
    assert list(sweep.load(project.study).state.run.sources) == ["train.py", "libs/mine.py"]


def test_a_very_long_expression_has_a_fingerprint():
    sums = [ast.parse(" + ".join(["x"] * terms)) for terms in (2500, 2501, 2500)]
    first, longer, same = map(fingerprint_code, sums)
    assert first == same != longer

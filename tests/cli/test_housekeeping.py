"""`list`, `clean`, and running what a study has saved."""

import json
import shutil
from contextlib import closing

import pytest
from support import Project, wait_until

import sweep
from sweep.coordinator.edits import begin_run
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.store.provenance import record_provenance
from sweep.trainers.model import describe
from sweep.usercode.saved import open_to_run


def with_checkpoints(project):
    results = project.results
    return {t for t in results.trial if any((project.study / results.dir[t]).glob("checkpoints/*"))}


def test_list_shows_every_study_though_one_is_damaged(project):
    project.counter().run()
    project.run("--dir", "deep/er/\x1b[31m", "--trials", "1")
    shutil.copytree(project.study, project.root / "bad")
    with (project.root / "bad/journal.jsonl").open("a") as file:
        file.write("nonsense\n")
    project.write("other/journal.jsonl", '{"diary": 1}\n')
    project.write("runs/s/mine.bin", "x" * 10**6)
    (project.root / "deep/loop").symlink_to(project.root)
    bad, short, whole = json.loads(project.cli("list", "--json"))
    assert (bad["state"], short["trials"], whole["state"]) == ("unreadable", 1, "finished")
    assert (whole["best"], whole["score"]) == (1, 1 / 3) and 1000 < whole["bytes"] < 10**6
    table = project.cli("list", "deep/er")
    assert "\x1b" not in table and "1/1" in table
    assert "no study" in project.cli("list", "other")


def test_clean_tells_first_and_then_removes_only_the_losers_checkpoints(project):
    project.counter('(trial.dir / "mine").touch()').run()
    before, journal = project.results, project.events()
    assert "would free" in project.cli("clean", "s.yaml", "--keep", "2")
    assert with_checkpoints(project) == {0, 1, 2, 3} and project.events() == journal
    assert "Freed" in project.cli("clean", "s.yaml", "--keep", "2", "--yes")
    assert with_checkpoints(project) == {0, 1}
    assert len(list(project.study.glob("trials/*/mine"))) == 4
    assert "nothing to free" in project.cli("clean", "s.yaml", "--keep", "2", "--yes")
    assert "Nothing is left" in project.run() and project.results.equals(before)
    with pytest.raises(sweep.SweepError, match="sweep clean"):
        sweep.load(project.study)[3].checkpoint  # noqa: B018
    project.run("--epochs", "4")
    assert set(project.results.epochs) == {4}


def test_clean_refuses_a_live_study_and_spares_unfinished_trials(project):
    project.counter("time.sleep(600 * (x == 3 and epoch == 3 and once('hung')))", workers=1)
    process = project.start()
    wait_until((project.root / "hung").exists)
    wait_until(lambda: len(project.events("epoch")) == 11)
    assert "already running" in project.cli("clean", "s.yaml", "--yes", expect=2)
    process.kill()
    process.wait()
    project.cli("clean", "s.yaml", "--keep", "1", "--yes")
    project.run()
    assert with_checkpoints(project) == {1, 3}
    assert [epoch for trial, epoch in project.trained() if trial == 3] == [1, 2, 3]


def test_a_colleague_runs_the_saved_sweep_file_and_source(project, tmp_path_factory):
    project.write("helper.py", "def loss(x, scale):\n    return x * scale")
    project.write("sweeps/scale.txt", "3")
    project.write(
        "train.py",
        """
        from pathlib import Path
        from helper import loss

        def train(trial):
            scale = float((Path(__file__).parent / "sweeps/scale.txt").read_text())
            return loss(trial.params["x"], scale)
        """,
    )
    keys = "function: ../train.py:train\nminimize: loss\ntrials: 9\nparams: {x: {float: [0, 1]}}"
    project.write("sweeps/s.yaml", f"{keys}\nworkers: 1\ndir: {project.study}")
    project.write("sweeps/mine.py", "import optuna\nmake=lambda: optuna.samplers.RandomSampler(1)")
    with (project.root / "sweeps/s.yaml").open("a") as file:
        file.write("\nsampler: mine.py:make")
    project.cli("run", "sweeps/s.yaml", "--trials", "3")
    project.write("helper.py", "raise ValueError")
    files = {path: path.read_bytes() for path in project.study.rglob("*") if path.is_file()}
    saved = project.study / "provenance/run-1/sweep.yaml"

    colleague = Project(tmp_path_factory.mktemp("colleague"))
    colleague.cli("run", saved)
    again = sweep.load(colleague.root / "runs/s-run-1").results
    assert again[["x", "score"]].equals(project.results[["x", "score"]])
    assert "Nothing is left" in colleague.cli("run", saved)
    assert files == {path: path.read_bytes() for path in project.study.rglob("*") if path.is_file()}

    project.write("sweeps/scale.txt", "4")
    late = Project(tmp_path_factory.mktemp("late"))
    assert "missing or have changed: scale.txt" in late.cli("run", saved, expect=2)
    colleague.close()
    late.close()


def test_a_copy_has_the_files_that_a_shell_script_reads_or_is_refused(project, tmp_path_factory):
    project.write(".git/HEAD", "")
    project.write("data/scale.txt", "5")
    notes = project.write("sweeps/notes.txt", "mine")
    project.write("sweeps/t.sh", 'echo "loss: $(( $1 * $(../scale.sh || echo 1) ))"')
    project.write("scale.sh", "#!/bin/sh\ncat ../data/s*").chmod(0o755)
    project.write(
        "sweeps/s.yaml", "command: sh t.sh {x}\nminimize: loss\nparams: {x: [2]}\ntrials: 1"
    )
    project.cli("run", "sweeps/s.yaml")
    saved = project.study / "provenance/run-1/sweep.yaml"

    with closing(Project(tmp_path_factory.mktemp("colleague"))) as colleague:
        colleague.cli("run", saved)
        assert sweep.load(colleague.root / "runs/s-run-1").best.score == 10
        [copy] = colleague.root.rglob(notes.name)
        assert not copy.samefile(notes)  # which the script might write to

    notes.write_text("edited")
    (project.root / "data/scale.txt").unlink()
    with closing(Project(tmp_path_factory.mktemp("late"))) as late:
        assert "copy: ../data/scale.txt, notes.txt. Put" in late.cli("run", saved, expect=2)
        late.write("runs/s-run-1-project/data/scale.txt", "5")
        late.cli("run", saved, "--accept-changes")
        assert sweep.load(late.root / "runs/s-run-1").best.score == 10


def test_a_saved_sweep_file_may_name_a_built_in_model(project, monkeypatch):
    project.write("d.csv", "a,y\n1,0\n2,1\n")
    keys = {"model": "logreg", "data": {"path": "d.csv", "target": "y"}, "maximize": "val_accuracy"}
    project.sweep(**keys, epochs=1, trials=1, params={"lr": [0.1]})
    monkeypatch.chdir(project.root)
    file = open_to_run("s.yaml")
    project.study.mkdir(parents=True)
    with closing(Journal(StudyPaths(file.study).journal)) as journal:
        begin_run(journal, file, describe(file))
        journal.flush()
    record_provenance(file, 1)
    saved = open_to_run(project.study / "provenance/run-1/sweep.yaml")
    assert describe(saved).fingerprints == describe(file).fingerprints

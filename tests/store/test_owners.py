"""One study has one sweep file, and its folder may hold the user's own files."""

import json
import shutil

import pytest
from support import wait_until

import sweep

FILE = "function: ../t.py:train\nminimize: loss\nsampler: grid\nparams: {x: [%d, 9]}\n"


def two_files(project, more=""):
    project.write("t.py", "def train(trial): return trial.params['x']")
    project.write("cats/s.yaml", FILE % 1 + more)
    project.write("dogs/s.yaml", FILE % 2 + more)
    project.cli("run", "cats/s.yaml")


def test_files_of_one_name_get_a_study_each(project):
    two_files(project)
    assert "no study" in project.cli("best", "dogs/s.yaml", expect=2)
    assert "New study" in project.cli("run", "dogs/s.yaml")
    assert "loss 1" in project.cli("best", "cats/s.yaml")
    assert "loss 2" in project.cli("best", "dogs/s.yaml")


def test_files_that_name_one_folder_are_refused(project):
    two_files(project, "dir: ../out\n")
    for command in ("run", "best", "status"):
        assert "study of cats/s.yaml" in project.cli(command, "dogs/s.yaml", expect=2)


def test_a_project_resumes_once_moved_or_copied(project, tmp_path_factory):
    project.counter().run()
    project.root = shutil.copytree(project.root, tmp_path_factory.mktemp("other") / "copy")
    assert "Nothing is left to train" in project.run()


def test_a_deleted_journal_revives_nothing(project):
    project.counter().run()
    (project.study / "journal.jsonl").unlink()
    project.counter("metrics['loss'] += 100")
    assert "journal.jsonl is missing" in project.run(expect=2)
    project.run("--fresh")
    assert project.results["score"].min() > 100


@pytest.mark.parametrize("harm", ["delete", "replace"])
def test_a_journal_that_goes_during_a_run_drops_no_score(project, harm):
    body = "while x == 2 and not (HERE / 'go').exists(): time.sleep(0.02)"
    process = project.counter(body, workers=1).start()
    wait_until(lambda: project.events("end"))
    journal = project.study / "journal.jsonl"
    old = journal.read_bytes()
    journal.unlink()
    if harm == "replace":
        journal.write_bytes(old)
    project.write("go", "")
    process.communicate()
    project.run()
    assert [trial.status for trial in sweep.load(project.study)] == ["complete"] * 4
    assert len(project.trained()) == 12


def test_the_users_files_in_a_study_stay_as_they_are(project):
    names = ["notes.txt", ".cache.parquet", "report.html", "workers.log", "tensorboard/mine"]
    paths = [project.write(f"runs/s/{name}", "mine") for name in names]
    project.counter("print('x')").run()
    project.cli("report", "s.yaml")
    project.run("--fresh")
    assert [path.read_text() for path in paths] == ["mine"] * len(names)


def test_a_moved_or_renamed_file_keeps_its_study(project):
    two_files(project)
    project.cli("run", "dogs/s.yaml")
    shutil.copytree(project.root / "runs/dogs-s", project.root / "runs/backup")
    (project.root / "dogs").rename(project.root / "pups")
    (project.root / "pups/s.yaml").unlink()
    project.write("pups/lr.yaml", FILE % 2 + "trials: 2\n")
    assert "loss 2" in project.cli("best", "pups/lr.yaml")
    shown = project.cli("run", "pups/lr.yaml")
    assert "dogs/s.yaml, which is gone" in shown and "Nothing is left to train" in shown
    project.write("pups/lr.yaml", FILE % 3)
    assert "Resuming study runs/dogs-s" in project.cli("run", "pups/lr.yaml")


def test_another_file_is_told_of_an_orphan_and_does_not_get_it(project):
    two_files(project)
    (project.root / "cats").rename(project.root / "archive")
    assert "`dir: ../runs/s`" in project.cli("best", "dogs/s.yaml", expect=2)
    shown = project.cli("run", "dogs/s.yaml")
    assert "New study runs/dogs-s" in shown and "`dir: ../runs/s`" in shown
    project.write("dogs/t.yaml", FILE % 2 + "dir: ../runs/s\n")
    assert "--accept-changes" in project.cli("run", "dogs/t.yaml", expect=2)
    assert "loss 1" in project.cli("best", "archive/s.yaml")


def test_a_file_that_fits_two_orphans_is_asked(project):
    two_files(project)
    project.write("dogs/s.yaml", FILE % 1)
    project.cli("run", "dogs/s.yaml")
    shutil.rmtree(project.root / "cats")
    (project.root / "dogs").rename(project.root / "pups")
    assert "runs/dogs-s or runs/s" in project.cli("run", "pups/s.yaml", expect=2)


@pytest.mark.parametrize("command", [["sweep", "run", "cats/s.yaml"], ["notebook.py"]])
def test_a_study_of_format_1_is_its_last_runs(project, command):
    two_files(project, "dir: ../out\n")
    journal = project.root / "out/journal.jsonl"
    journal.write_text(journal.read_text().replace(',"owner":"s.yaml"', ""))
    project.write("out/provenance/run-1/provenance.json", json.dumps({"command": command}))
    project.write("cats/b.yaml", FILE % 2 + "dir: ../out\n")
    for verb in ("best", "run"):
        assert "study of cats/s.yaml" in project.cli(verb, "cats/b.yaml", expect=2)
    assert "loss 1" in project.cli("best", "cats/s.yaml")

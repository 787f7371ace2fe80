"""One study has one sweep file, and its folder may hold the user's own files."""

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

"""What a run records about itself, and what it never does."""

import json
import shutil
import subprocess
from importlib import metadata

import pytest
from support import require

from sweep.spec.credentials import redact


def test_each_run_records_its_facts_and_no_secret(project):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=project.root, text=True).strip()

    def facts(run):
        return json.loads((project.study / f"provenance/run-{run}/provenance.json").read_text())

    require(shutil.which("git"), "git")
    project.counter('url = "https://me:in-source@example.com/data"', params={"x": [0]})
    git("init", "-q")
    git("remote", "add", "origin", "https://me:in-remote@example.com/project.git")
    git("add", ".")
    git("commit", "-qm", "Start")
    environment = {"SERVICE_TOKEN": "in-environment"}
    first = (project.root / "s.yaml").read_text()
    project.run("--workers", 1, env=environment)
    project.sweep(epochs=4)
    project.write("s.yaml", (project.root / "s.yaml").read_text() + "# s3://me:in-file@bucket\n")
    project.run(env=environment)
    project.cli("report", "s.yaml", env=environment)

    assert facts(1)["command"] == ["sweep", "run", "s.yaml", "--workers", "1"]
    assert facts(1)["packages"]["optuna"] == metadata.version("optuna")
    commit = git("rev-parse", "HEAD")
    assert facts(1)["git"] == {"commit": commit, "dirty": False}
    assert facts(2)["git"] == {"commit": commit, "dirty": True}
    assert (project.study / "provenance/run-1/sweep.yaml").read_text() == first
    source = (project.root / "train.py").read_text()
    copy = (project.study / "provenance/run-1/source/train.py").read_text()
    assert copy == source
    assert commit in (project.study / "report.html").read_text()
    written = [p for p in project.study.rglob("*") if p.is_file() and p.name != "train.py"]
    everything = b"".join(path.read_bytes() for path in written)
    for secret in ("SERVICE_TOKEN", "in-environment", "in-source", "in-remote", "in-file"):
        assert secret.encode() not in everything


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://me:p@ss@db:5432/x", "postgresql://***@db:5432/x"),
        ("https://token@example.com/a@b", "https://***@example.com/a@b"),
        ("https://example.com/f?v=1&api_key=abc&x=2", "https://example.com/f?v=1&api_key=***&x=2"),
        ("tcp://127.0.0.1:8786 me@example.com", "tcp://127.0.0.1:8786 me@example.com"),
    ],
)
def test_credentials_in_urls_are_blanked(text, shown):
    assert redact(text) == shown

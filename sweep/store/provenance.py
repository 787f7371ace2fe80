"""What each run was: its command, versions and commit, with copies of its files.

The user's source is copied exactly. Everything else has its credentials masked, and environment
variables are never recorded.
"""

import codecs
import json
import platform
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from sweep import __version__
from sweep.spec.credentials import redact, redact_words
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths

_PACKAGES = "tensorflow keras optuna joblib numpy pandas pyarrow scikit-learn torch jax dask"


def record_provenance(file: SweepFile, run: int) -> None:
    """Writes the facts of run number `run`, and a copy of its sweep file."""
    paths, base, secrets = StudyPaths(file.study), file.base.resolve(), file.spec.secrets()
    arguments = [redact(word, secrets) for word in redact_words(sys.argv[1:])]
    facts = {
        "command": [Path(sys.argv[0]).name.replace("__main__.py", "sweep"), *arguments],
        "python": platform.python_version(),
        "platform": platform.platform(terse=True),
        "packages": _versions(),
        "git": _git(base),
    }
    paths.provenance(run).mkdir(parents=True, exist_ok=True)
    paths.run_facts(run).write_text(json.dumps(facts, indent=2))
    if file.document:
        content = file.document.content
        is_utf_16 = content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = content.decode("utf-16" if is_utf_16 else "utf-8")
        paths.sweep_file_copy(run).write_bytes(redact(text, secrets, has_commands=True).encode())


def _versions() -> dict[str, str]:
    versions = {"sweep": __version__}
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _git(folder: Path) -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=5)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.splitlines()
    return {
        "commit": lines[0].split()[-1].decode(),
        "dirty": any(not line.startswith(b"#") for line in lines),
    }

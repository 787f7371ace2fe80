"""What each run was: its command, versions and commit, with copies of its files.

Environment variables are never recorded, and credentials in URLs are blanked.
"""

import json
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from sweep import __version__
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths

_PACKAGES = "tensorflow keras optuna joblib numpy pandas pyarrow scikit-learn torch jax dask"
_CREDENTIALS = re.compile(
    r"(?<=://)[^/\s'\"]+(?=@)"
    r"|(?P<name>[?&][\w.-]*(?:token|key|secret|passw|pwd|sig|auth|credential)[\w.-]*=)[^&\s'\"]+",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    return _CREDENTIALS.sub(lambda match: f"{match['name'] or ''}***", text)


def record_provenance(file: SweepFile, run: int, code: Mapping[Path, bytes]) -> None:
    paths = StudyPaths(file.study)
    base = file.base.resolve()
    facts = {
        "command": [Path(sys.argv[0]).name.replace("__main__.py", "sweep"), *sys.argv[1:]],
        "python": platform.python_version(),
        "platform": platform.platform(terse=True),
        "packages": _versions(),
        "git": _git(base),
    }
    copies = {paths.run_facts(run): json.dumps(facts, indent=2).encode()}
    if file.document:
        copies[paths.sweep_file_copy(run)] = file.document.content
    for path, content in code.items():
        inside = path.relative_to(base) if path.is_relative_to(base) else Path(*path.parts[-2:])
        copies[paths.source_copy(run) / inside] = content
    for path, content in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(redact(content.decode("latin-1")).encode("latin-1"))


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

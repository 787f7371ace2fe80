"""What every worker is told about the run, once, as it starts."""

import ast
from dataclasses import dataclass
from pathlib import Path

from sweep.errors import RefusedError
from sweep.spec.schema import Spec
from sweep.store.paths import StudyPaths
from sweep.usercode.description import fingerprint_code, fingerprint_file


@dataclass(frozen=True)
class Setup:
    spec: Spec
    base: Path  # the sweep file's folder
    paths: StudyPaths
    code: dict[Path, bytes] | None = None  # the user's Python files as the run found them
    watched: dict[Path, str] | None = None  # fingerprints of files that are read again later
    function: bytes | None = None  # a pickled function that was given as an object
    gpus: int = 0  # how many each worker on this machine was given

    def check_unchanged(self) -> None:
        for path, fingerprint in (self.watched or {}).items():
            if not (path.exists() and self._is_same(path, fingerprint)):
                raise RefusedError(
                    f"{path} changed during the run, which stopped rather than mix two versions. "
                    "Put it back, or run again with --accept-changes or --fresh."
                )

    def _is_same(self, path: Path, fingerprint: str) -> bool:
        if fingerprint_file(path) == fingerprint:
            return True
        try:
            versions = ((self.code or {})[path], path.read_bytes())
            return len({fingerprint_code(ast.parse(source)) for source in versions}) == 1
        except (KeyError, SyntaxError):
            return False

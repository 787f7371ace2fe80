"""Checking that a machine sees the study and the same code and versions as the coordinator."""

import importlib.util
import os
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest as digest

import sweep
from sweep.usercode.fingerprints import stamp_of
from sweep.worker.setup import Setup

_ALWAYS = ("cloudpickle", "joblib", "numpy", "pydantic")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_IMPORT = re.compile(rb"^(?:import|from) +(\w+)", re.MULTILINE)


class Expectations(NamedTuple):
    """What the coordinator's machine has, and every Dask worker must have too."""

    folder: Path  # new for this run, inside the study, so a copy of the study does not have it
    python: str
    sweep: str
    packages: dict[str, tuple[str, str]]  # each module's distribution, and its version
    code: dict[Path, set[str]]  # the digests that each file may have
    sizes: dict[Path, set[int]]  # of data files, which each worker goes on to verify in full

    @classmethod
    def here(cls, setup: Setup, folder: Path) -> "Expectations":
        """Describes this machine, for a run that has made `folder` in its study."""
        distributions, packages = metadata.packages_distributions(), {}
        for module in sorted(_imported(setup)):
            name = distributions.get(module, [module])[0]
            if version := _version(name):
                packages[module] = (name, version)
        code = {path: {digest(content)} for path, content in setup.code.items()}
        sizes = {path: {_size(path)} for path in setup.watched if path.exists()}
        return cls(folder, _PYTHON, _own_code(), packages, code, sizes)

    def allowing_edits(self) -> "Expectations":
        """Admits the files as they are now too, since workers run the code as the run found it."""
        code = {path: known | {_file_digest(path)} - {""} for path, known in self.code.items()}
        return self._replace(code=code)

    def differences(self) -> list[str]:
        """How this machine differs, each as the rest of a sentence about it."""
        found = []
        if not os.access(self.folder, os.W_OK):
            verb = "write to" if os.access(self.folder, os.F_OK) else "see"
            found.append(f"cannot {verb} the study's folder {self.folder.parent}")
        if self.python != _PYTHON:
            found.append(f"has Python {_PYTHON}, not {self.python}")
        if _own_code() != self.sweep:
            found.append(f"has another version of sweep, in {Path(sweep.__file__).parent}")
        elif self.sweep != _AS_IMPORTED:
            found.append("loaded sweep before it was updated, and needs a restart")
        for module, (name, wanted) in self.packages.items():
            if (version := _version(name)) and version != wanted:
                found.append(f"has {name} {version}, not {wanted}")
            elif not (version or importlib.util.find_spec(module)):  # as from tensorflow-cpu
                found.append(f"lacks the package {name}")
        for files, measure in ((self.code, _file_digest), (self.sizes, _size)):
            for path, allowed in files.items():
                if not os.access(path, os.R_OK):
                    found.append(f"cannot see {path}")
                elif measure(path) not in allowed:
                    found.append(f"sees another {path}")
        return found


def _size(path: Path) -> int:
    return stamp_of(path)[0]


def _imported(setup: Setup) -> set[str]:
    """The modules that this trainer is known to import."""
    names = {*_ALWAYS, *(name.partition(".")[0] for name in setup.spec.preload)}
    if setup.spec.kind == "model":
        names |= {setup.spec.backend or "tensorflow", "keras"}
    for content in setup.code.values():
        names.update(name.decode() for name in _IMPORT.findall(content))
    return names - {"sweep"}


def _version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        # What follows + names a build, such as +cu130, which may well differ between machines.
        return metadata.version(distribution).partition("+")[0]
    return None


def _own_code() -> str:
    """A digest of the source, since two checkouts can have the same version number."""
    root = Path(sweep.__file__).parent
    files = sorted({*root.rglob("*.py"), *root.glob("models/**/*.py")})  # which may be a link
    return digest(b"\0".join(path.read_bytes() for path in files))


def _file_digest(path: Path) -> str:
    with suppress(OSError):
        return digest(path.read_bytes())
    return ""


_AS_IMPORTED = _own_code()

"""The project around a sweep file: which files belong to it, and what each is called."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from sweep.store.paths import StudyPaths
from sweep.usercode.ownership import is_user_file

SOURCE_SUFFIXES = frozenset(
    """.awk .bash .c .cc .cjs .cpp .cu .cuh .cxx .f .f90 .go .h .hpp .hs .java .jl .js .kt .lua .m
    .mjs .mk .ml .pl .py .pyx .r .rb .rs .scala .sh .sql .stan .swift .ts .zsh""".split()  # noqa: SIM905
)
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile", "CMakeLists.txt", "Snakefile", "justfile")
_SYSTEM = tuple(
    f"{folder}/"
    for folder in (
        *"/bin /dev /etc /lib /lib64 /nix /opt /proc /run /sbin /snap /sys /tmp /usr /var".split(),  # noqa: SIM905
        *("/Library", "/System", "/private", Path(tempfile.gettempdir()).resolve()),
    )
)
_PYTHONS = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
_NOT_SOURCE = ("node_modules", "__pycache__", "site-packages")


def is_source(path: Path) -> bool:
    """Whether the file's name says that it is a program's source."""
    return path.suffix.lower() in SOURCE_SUFFIXES or path.name in _MAKEFILES


class Project:
    """The files that can count as the trainer's, around the sweep file's folder `base`.

    `ignored` holds the globs of `ignore_changes`.
    """

    def __init__(self, base: Path, ignored: Sequence[str] = ()) -> None:
        self.base = base.resolve()
        repositories = (f for f in (self.base, *self.base.parents) if os.path.exists(f / ".git"))  # noqa: PTH110 (never raises)
        self._root = next(filter(_may_be_project, repositories), self.base)
        globs = [os.path.normpath(Path(glob).expanduser()) for glob in ignored]
        # `**/` may stand for no folder at all, and a folder stands for all that is in it.
        forms = {form for glob in globs for form in (glob, glob.replace("**/", ""))}
        self._ignored = [*forms, *(f"{form}/*" for form in forms)]

    def label(self, path: Path) -> str:
        """The file's name in the journal, which stays the same when the project moves."""
        if "site-packages" in path.parts:
            return "/".join(path.parts[path.parts.index("site-packages") + 1 :])
        return os.path.relpath(path, self.base)

    def path(self, label: str) -> Path:
        """The file that `label` names."""
        return Path(os.path.normpath(self.base / label))

    def as_named(self, path: Path) -> Path:
        """The absolute `path`, with only those links resolved that lead to the project.

        The rest are kept, since a link that is pointed elsewhere changes what its name reads.
        """
        above = next((p for p in path.parents if self.base.is_relative_to(p.resolve())), path)
        rest = path.relative_to(above)
        return path.resolve() if ".." in rest.parts else above.resolve() / rest

    def is_ignored(self, label: str) -> bool:
        """Whether `ignore_changes` excepts this file."""
        names = (label, str(self.path(label))) if self._ignored else ()
        return any(fnmatchcase(name, glob) for name in names for glob in self._ignored)

    def counts(self, path: Path) -> bool:
        """Whether a change to this file is an edit, given that the trainer reads it.

        The system's files, other programs' hidden folders, libraries and studies do not count.
        """
        if not (os.access(path, os.R_OK) and path.is_file()):
            return False
        shared = Path(os.path.commonpath([path, self.base]))
        beyond = path.relative_to(shared).parts
        # A project may itself lie in /tmp or /opt, but then the file shares its folder there.
        is_near = shared == self.base or f"{shared}/" not in ("//", *_SYSTEM)
        return (
            (is_near or not str(path).startswith(_SYSTEM))
            and not any(map(self._is_foreign, path.parents[: len(beyond) - 1]))
            and not any(path.is_relative_to(p) and not shared.is_relative_to(p) for p in _PYTHONS)
            and not any(_is_study(folder) for folder in path.parents[: len(beyond) - 1])
            and not self.is_ignored(self.label(path))
            and is_user_file(path)
        )

    def source_files(self, folders: Iterable[Path]) -> set[Path]:
        """All the source in these folders."""
        return {file for folder in folders for file in self._sources_in(folder)}

    def folders(self, named: Iterable[Path]) -> set[Path]:
        """The repository, and the folders that the sweep file shares with the `named` scripts."""
        folders = {self._root}
        for path in named:
            is_script = is_source(path) and self.counts(path)
            if is_script or any(self.counts(path / name) for name in _MAKEFILES):
                folder = path.parent if is_script else path
                shared = Path(os.path.commonpath([folder, self.base]))
                folders |= {folder, shared} if _may_be_project(shared) else {folder}
            elif self.base.is_relative_to(path) and _may_be_project(path):
                folders.add(path)
        return folders

    def _is_foreign(self, folder: Path) -> bool:
        """Whether it is a hidden folder of git's, or of some program outside the project."""
        is_inside = folder.is_relative_to(self._root) and folder.parent != Path.home().resolve()
        return folder.name == ".git" or (folder.name.startswith(".") and not is_inside)

    def _sources_in(self, folder: Path) -> Iterator[Path]:
        for here, _, names in walk_project(folder):
            suffixed = (n for n in names if n[n.rfind(".") :].lower() in SOURCE_SUFFIXES)
            for name in (*suffixed, *(name for name in _MAKEFILES if name in names)):
                if self.counts(here / name):
                    yield here / name


def walk_project(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, less hidden folders, installed libraries and studies."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        is_other = "pyvenv.cfg" in names or "conda-meta" in folders or _is_study(here)
        if is_other and here != folder:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        yield here, folders, names


def _may_be_project(folder: Path) -> bool:
    """False for a folder that holds much else: the home folder, one above it, or the system's."""
    return not Path.home().resolve().is_relative_to(folder) and f"{folder}/" not in _SYSTEM


@cache
def _is_study(folder: Path) -> bool:
    return StudyPaths(folder).journal.exists()

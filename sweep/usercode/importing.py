"""Finding and importing the user's code, as `python file.py` would."""

import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import sweep
from sweep.errors import InputError, suggest
from sweep.usercode.ownership import is_user_file

_pinned: dict[Path, bytes] = {}


def builtin_folder() -> Path:
    """The folder of the built-in models."""
    return Path(sweep.__file__).with_name("models")


def qualified(reference: str, entry: str) -> str:
    """A built-in's name as a full reference."""
    return reference if ":" in reference else f"sweep.models.{reference}:{entry}"


def search_path(base: Path) -> list[str]:
    """The folders in which a user's module is sought, starting with the sweep file's, `base`."""
    return [str(base), str(Path.cwd()), *sys.path]


def find_module(name: str, roots: Sequence[str]) -> list[Path]:
    """The Python files that importing `name` runs, outermost first, without running them."""
    files = []
    for part in name.split("."):
        found = PathFinder.find_spec(part, roots)
        if found is None:
            break
        if found.origin and found.origin.endswith(".py"):
            files.append(Path(found.origin))
        # By hand for a namespace package, whose own path would look its parent up in sys.modules.
        folders = [Path(found.origin).parent] if found.origin else [Path(r, part) for r in roots]
        roots = [] if found.submodule_search_locations is None else list(map(str, folders))
    return files


def load(reference: str, base: Path, key: tuple[str, ...] = ()) -> Any:
    """Imports `file.py:name` or `package.module:name`. `key` is where the sweep file says it."""
    target, _, name = reference.rpartition(":")
    try:
        if not target.startswith("sweep."):
            _put_first(base, Path.cwd())
        is_file = target.endswith(".py")
        module = _import_file(base / target) if is_file else importlib.import_module(target)
    except SystemExit as error:
        raise InputError(
            f"cannot import {target}: {describe_error(error, base)}. Put code that is only for "
            'running it as a script, such as parse_args(), under `if __name__ == "__main__":`.',
            key,
        ) from None
    except Exception as error:
        raise InputError(f"cannot import {target}: {describe_error(error, base)}", key) from None
    if not callable(getattr(module, name, None)):
        functions = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        raise InputError(f"{target} has no function {name}. {suggest(name, functions)}", key)
    return getattr(module, name)


def import_all(names: Sequence[str], base: Path) -> None:
    """Imports what `preload` names."""
    for name in names:
        _put_first(base)
        try:
            importlib.import_module(name)
        except Exception as error:
            cause = describe_error(error)
            raise InputError(f"cannot import {name}: {cause}", ("preload",)) from None


def describe_error(error: BaseException, base: Path | None = None) -> str:
    """One line: what went wrong, and the last place in the user's code that it passed.

    With the sweep file's folder as `base`, it explains a file that was looked for elsewhere.
    """
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if is_user_file(frame.filename)]
    place = f" ({Path(theirs[-1].filename).name}:{theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place + _elsewhere(error, base)


def _elsewhere(error: BaseException, base: Path | None) -> str:
    if not (base and isinstance(error, OSError)) or base.resolve() == Path.cwd():
        return ""
    # Not every library gives the file's name apart from its message.
    names = [error.filename] if error.filename else re.findall(r"[^\s'\"]+", str(error))
    for path in (Path(os.fsdecode(name)) for name in names if not isinstance(name, int)):
        if not os.path.exists(path) and os.path.exists(base / path):  # noqa: PTH110 (never raises)
            return (
                f". {path} lies beside the sweep file, but Python code runs in the folder where "
                f"sweep was started, {Path.cwd()}. Open it as Path(__file__).parent / NAME, or "
                f"run sweep from {base}"
            )
    return ""


def pin(code: dict[Path, bytes]) -> None:
    """Makes imports of these files see this content, whatever is edited during the run."""
    _pinned.update(code)
    if code and _PinnedFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _PinnedFinder)


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        # Never a cached .pyc, which can miss an edit made within the same second.
        path = Path(self.path)
        source = _pinned.get(path.resolve())
        return self.source_to_code(path.read_bytes() if source is None else source, self.path)


class _PinnedFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        found = PathFinder.find_spec(name, path, target)
        if found and found.origin and Path(found.origin).resolve() in _pinned:
            found.loader = _PinnedLoader(name, found.origin)
        return found


def _put_first(*folders: Path) -> None:
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    _put_first(path.parent)
    name = path.stem
    # A file named like a module that is already loaded must not take its place.
    while name in sys.modules:
        if Path(getattr(sys.modules[name], "__file__", None) or "").resolve() == path:
            return sys.modules[name]
        name += "_"
    loader = _PinnedLoader(name, str(path))
    found = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert found
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module

"""What the coordinator learns about a trainer by reading its source, without running it."""

import ast
import glob
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sweep.errors import InputError, suggest
from sweep.protocol import Stamp
from sweep.spec.domains import Choice
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.usercode.fingerprints import (
    Role,
    effective_tree,
    fingerprint_bytes,
    fingerprint_code,
    fingerprint_file,
    stamp_of,
)
from sweep.usercode.importing import builtin_folder, find_module, search_path
from sweep.usercode.ownership import is_user_file
from sweep.usercode.project import Project

# How the labels of fingerprints begin that are of what sweep supplies, and not of the user's files.
SUPPLIED = ("the built-in ", "the cached ")


@dataclass
class Description:
    """A trainer's defaults, and the files that are known to count before any trial has run."""

    project: Project
    defaults: Params = field(default_factory=dict)
    may_differ_in_stack: frozenset[str] | None = None  # None if it never stacks
    mutable: frozenset[str] | None = None  # the parameters that PBT may change; None for any
    engine: int | None = None  # the revision of the engine, if that trains
    fingerprints: dict[str, str] = field(default_factory=dict)  # by label
    stamps: dict[Path, Stamp] = field(default_factory=dict)  # of the files among those
    code: dict[Path, bytes] = field(default_factory=dict)  # the Python files among those
    # Files that trials may read where Python cannot see it, and that count unless they write them.
    likely: set[Path] = field(default_factory=set)
    unseen: set[Path] = field(default_factory=set)  # folders where that may be any file
    watched: set[Path] = field(default_factory=set)  # files that must not change during a run
    _strings: set[tuple[Path, str]] = field(default_factory=set)  # in `code`, each with its file

    @classmethod
    def of(cls, file: SweepFile) -> "Description":
        """A description that has only the files of `watch` so far."""
        description = cls(Project(file.base, file.spec.ignore_changes))
        for pattern in file.spec.watch:
            description._add_watched(pattern, file)
        return description

    @property
    def base(self) -> Path:
        """The sweep file's folder."""
        return self.project.base

    def _add_watched(self, pattern: str, file: SweepFile) -> None:
        names = glob.glob(os.path.expanduser(pattern), root_dir=self.base, recursive=True)  # noqa: PTH111, PTH207
        found = [self.project.path(name) for name in names]
        found += [each for path in found if path.is_dir() for each in path.rglob("[!.]*")]
        own = (file.study.resolve(), *([file.document.path.resolve()] if file.document else []))
        files = [
            path
            for path in dict.fromkeys(found)
            if path.is_file() and path.suffix != ".pyc" and not any(map(path.is_relative_to, own))
        ]
        if not files:
            cause = f"no file matches {pattern}. Paths are relative to the sweep file."
            raise InputError(cause, ("watch",))
        for path in files:
            self.add_file(path, fingerprint_file)

    def add_reference(self, reference: str, entry: str, key: str) -> ast.Module | None:
        """Adds a built-in's name, `file.py:name` or `package.module:name`, and gives its tree."""
        target, colon, _ = reference.rpartition(":")
        if not colon:
            return self.add_builtin(reference, builtin_folder(), entry, key)
        if target.startswith("sweep.models."):
            *folders, name = target.split(".")[2:]
            return self.add_builtin(name, builtin_folder().joinpath(*folders), entry, key)
        if target.endswith(".py"):
            path = self.existing(target, key)
            tree = self.add_code(path, [str(path.parent), str(self.base), str(Path.cwd())], key)
            _check_defines(tree, self.code[path.resolve()], reference, key)
            return tree
        return self.add_module(target, key)

    def add_module(self, name: str, key: str, role: Role = "module") -> ast.Module | None:
        """Adds the module `name` and its packages, and gives its tree. `key` is for errors."""
        for root in search_path(self.base):
            if files := find_module(name, [root]):
                trees = [self.add_code(path, [root], key, name) for path in files[:-1]]
                trees.append(self.add_code(files[-1], [root], key, name, role))
                return trees[-1] if files[-1].stem == name.rpartition(".")[2] else None
        return None

    def add_builtin(self, name: str, folder: Path, entry: str, key: str) -> ast.Module:
        """Adds the built-in `name`, a file in `folder` that defines `entry`, by its REVISION."""
        known = {
            path.stem: path
            for path in folder.glob("[!_]*.py")
            if f"\ndef {entry}(".encode() in path.read_bytes()
        }
        if name.endswith(".py"):
            raise InputError(f"name the function too, as in {name}:{entry}.", (key,))
        if name not in known:
            raise InputError(
                f"there is no built-in {name}. {suggest(name, known)} "
                f"Your own is written file.py:{entry}.",
                (key,),
            )
        tree = ast.parse(known[name].read_bytes())
        revision = next((n for n in tree.body if ast.unparse(n).startswith("REVISION")), None)
        self.fingerprints[f"the built-in {name}"] = ast.unparse(revision) if revision else ""
        return tree

    def add_code(
        self, path: Path, roots: list[str], key: str, package: str = "", role: Role = "module"
    ) -> ast.Module:
        """Adds a Python file, and the user's files that it imports, looking in `roots` first."""
        roots, own = [*roots, *sys.path], package.partition(".")[0]
        trees = [(path.resolve(), self._read_code(path.resolve(), key, role))]
        for file, tree in trees:
            for imported in _imported_files(tree, file, roots, own):
                if (found := imported.resolve()) not in self.code:
                    trees.append((found, self._read_code(found, key, "module")))
        return ast.parse(self.code[path.resolve()])

    def add_file(self, path: Path, fingerprint: Callable[[Path], str] = fingerprint_bytes) -> None:
        """Adds a file that trials read from the disk."""
        if not self.project.is_ignored(label := self.project.label(path)):
            self.stamps[path], self.fingerprints[label] = stamp_of(path), fingerprint(path)
            self.watched.add(path)

    def existing(self, name: str, key: str) -> Path:
        """The path that the sweep file gives at `key`. Raises InputError if nothing is there."""
        path = self.base / Path(name).expanduser()
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Paths are relative to the sweep file.", (key,)
            )
        return path

    def mentioned_files(self, spec: Spec) -> set[Path]:
        """The files that a parameter or a string in the code names, for compiled code to read."""
        folders = (self.base, Path.cwd())
        places = {(folder, text) for text in text_choices(spec) for folder in folders}
        places |= {(f, text) for path, text in self._strings for f in (*folders, path.parent)}
        paths = (os.path.join(folder, text) for folder, text in places)  # noqa: PTH118
        # Path would raise for a text that is too long to be a file's name.
        found = (self.project.as_named(Path(path)) for path in paths if os.path.isfile(path))  # noqa: PTH113
        return {path for path in found if self.project.counts(path) and path.stat().st_size}

    def _read_code(self, path: Path, key: str, role: Role) -> ast.Module:
        label, stamp = self.project.label(path), stamp_of(path)
        content = self.code[path] = path.read_bytes()
        try:
            tree = effective_tree(content, role)
        except SyntaxError as error:
            raise InputError(
                f"{label}:{error.lineno} is not valid Python: {error.msg}.", (key,)
            ) from None
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        self._strings |= {(path, value) for value in constants if isinstance(value, str)}
        if not self.project.is_ignored(label) and not self.fingerprints.get(label, "").startswith(
            "script"
        ):
            self.stamps[path], self.fingerprints[label] = stamp, f"{role}:{fingerprint_code(tree)}"
        return tree


def sampler_code(file: SweepFile) -> dict[Path, bytes]:
    """The source of a sampler that is the project's own. It is saved, but no score rests on it."""
    reference, description = file.spec.sampler_name, Description(Project(file.base))
    target = reference.rpartition(":")[0]
    if target.endswith(".py") or (target and find_module(target, [str(file.base)])):
        with suppress(InputError):  # which loading it explains, if that is ever needed
            description.add_reference(reference, "make", "sampler")
    return description.code


def text_choices(spec: Spec) -> list[str]:
    """The values of the sweep file's parameters that are text."""
    domains = [parameter.domain for parameter in spec.space.parameters.values()]
    values = [value for each in domains if isinstance(each, Choice) for value in each.values()]
    return [value for value in values if isinstance(value, str)]


def find_function(tree: ast.Module | None, name: str) -> ast.FunctionDef | None:
    """The plain definition of `name`. Only a worker can tell what a decorated one takes."""
    nodes = [n for n in (tree.body if tree else []) if isinstance(n, ast.FunctionDef)]
    found = [node for node in nodes if node.name == name]
    return found[-1] if found and not found[-1].decorator_list else None


def literal_defaults(function: ast.FunctionDef, tree: ast.Module) -> Params:
    """The defaults of `function` that are literals, or constants of the module `tree`."""
    constants = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    arguments = function.args
    pairs = [
        *zip(reversed(arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    defaults = {}
    for argument, node in pairs:
        node = constants.get(node.id) if isinstance(node, ast.Name) else node
        if node is not None:
            with suppress(ValueError, TypeError):
                defaults[argument.arg] = json.loads(json.dumps(ast.literal_eval(node)))
    return defaults


def _check_defines(tree: ast.Module, source: bytes, reference: str, key: str) -> None:
    """Catches a misspelt name at once. A worker catches whatever this lets through."""
    file, _, name = reference.rpartition(":")
    if not re.search(rb"\b%b\b|import \*" % re.escape(name.encode()), source):
        functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
        raise InputError(f"{file} has no function {name}. {suggest(name, functions)}", (key,))


def _imported_files(tree: ast.Module, path: Path, roots: list[str], package: str) -> Iterator[Path]:
    """The user's files that `tree` imports. Those of `package` count even if it is installed."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, where = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [".".join(filter(None, (node.module, alias.name))) for alias in node.names]
            where = [str(path.parents[node.level - 1])] if node.level else roots
        else:
            continue
        for name in names:
            is_own = where is not roots or name.partition(".")[0] == package
            yield from (file for file in find_module(name, where) if is_own or is_user_file(file))

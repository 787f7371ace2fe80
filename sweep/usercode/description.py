"""What the coordinator learns about a trainer by reading its source, without running it."""

import ast
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from sweep.errors import InputError, suggest
from sweep.spec.names import digest
from sweep.spec.space import Params
from sweep.usercode.importing import builtin_folder, find_module, search_path
from sweep.usercode.ownership import is_user_file

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_UNPARSE_FRAMES = 20_000  # enough for the longest chain of operators that Python compiles


@dataclass
class Description:
    base: Path
    defaults: Params = field(default_factory=dict)
    may_differ_in_stack: frozenset[str] | None = (
        None  # what may differ in a stack; None if it never stacks
    )
    mutable: frozenset[str] | None = None  # what PBT may change; None for anything
    fingerprints: dict[str, str] = field(default_factory=dict)  # of all that results depend on
    code: dict[Path, bytes] = field(default_factory=dict)
    watched: dict[Path, str] = field(default_factory=dict)  # files that a worker reads from disk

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

    def add_module(self, name: str, key: str) -> ast.Module | None:
        for root in search_path(self.base):
            if files := find_module(name, [root]):
                trees = [self.add_code(path, [root], key, name) for path in files]
                return trees[-1] if files[-1].stem == name.rpartition(".")[2] else None
        return None

    def add_builtin(self, name: str, folder: Path, entry: str, key: str) -> ast.Module:
        known = {
            path.stem: path
            for path in folder.glob("[!_]*.py")
            if f"\ndef {entry}(".encode() in path.read_bytes()
        }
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

    def add_code(self, path: Path, roots: list[str], key: str, package: str = "") -> ast.Module:
        """Adds a Python file, and the project's files that it imports, `roots` first."""
        roots, own = [*roots, *sys.path], package.partition(".")[0]
        trees = [(path.resolve(), self._read_code(path.resolve(), key))]
        for file, tree in trees:
            for imported in _imported_files(tree, file, roots, own):
                if (found := imported.resolve()) not in self.code:
                    trees.append((found, self._read_code(found, key)))
        return trees[0][1]

    def add_file(self, path: Path) -> None:
        """Adds a file that counts byte for byte."""
        self.fingerprints[self._label(path)] = self.watched[path] = fingerprint_file(path)

    def changed_since(self, earlier: dict[str, str]) -> list[str]:
        """The files whose fingerprints differ. One that is now known as a library's does not."""
        now = self.fingerprints
        gone = earlier.keys() - now.keys()
        installed = {n for n in gone if not is_user_file(self.base / n)}
        return sorted(n for n in {*now, *earlier} - installed if now.get(n) != earlier.get(n))

    def existing(self, name: str, key: str) -> Path:
        path = self.base / Path(name).expanduser()
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Paths are relative to the sweep file.", (key,)
            )
        return path

    def _read_code(self, path: Path, key: str) -> ast.Module:
        content = self.code[path] = path.read_bytes()
        try:
            tree = ast.parse(content, self._label(path))
        except SyntaxError as error:
            place = f"{error.filename}:{error.lineno}"
            raise InputError(f"{place} is not valid Python: {error.msg}.", (key,)) from None
        self.fingerprints[self._label(path)] = fingerprint_code(tree)
        return tree

    def _label(self, path: Path) -> str:
        """A name that stays the same when the project or its environment moves."""
        if "site-packages" in path.parts:
            return "/".join(path.parts[path.parts.index("site-packages") + 1 :])
        return os.path.relpath(path, self.base.resolve())


def fingerprint_code(tree: ast.AST) -> str:
    """Blind to comments, formatting and docstrings. Strips the docstrings from `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, _SCOPES) and ast.get_docstring(node) is not None:
            del node.body[0]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _UNPARSE_FRAMES)
    try:
        return digest(ast.unparse(tree).encode())
    finally:
        sys.setrecursionlimit(limit)


def fingerprint_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def find_function(tree: ast.Module | None, name: str) -> ast.FunctionDef | None:
    """The plain definition of `name`. Only a worker can tell what a decorated one takes."""
    nodes = [n for n in (tree.body if tree else []) if isinstance(n, ast.FunctionDef)]
    found = [node for node in nodes if node.name == name]
    return found[-1] if found and not found[-1].decorator_list else None


def literal_defaults(function: ast.FunctionDef, tree: ast.Module) -> Params:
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

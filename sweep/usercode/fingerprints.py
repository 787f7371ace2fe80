"""Fingerprints: short texts that change when a file's effect on a result could.

Data counts byte for byte. Python counts by its syntax, without comments, docstrings and type
hints; a module that is only imported also counts without its `if __name__ == "__main__"` block.
A fingerprint's prefix says which of these it is.
"""

import ast
import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import xxhash

from sweep.protocol import Stamp
from sweep.spec.names import digest
from sweep.usercode.image_files import is_image, visible_files
from sweep.usercode.ownership import is_user_module

Role = Literal["module", "script"]

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_FRAMES = 40_000  # enough for the longest chain of operators that Python compiles
_LARGEST_OPENED = 2**28  # a larger file that a trial opens counts by its size and date
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
_TYPE_GUARDS = ("TYPE_CHECKING", "typing.TYPE_CHECKING")


def stamp_of(path: Path | str) -> Stamp:
    """What shows, without reading a file or a folder of images, that it has not been written to."""
    status = os.stat(path)  # noqa: PTH116 (which takes text too)
    if stat.S_ISDIR(status.st_mode):
        stamps = {name: stamp_of(file) for name, file in _images(path).items()}
        whole = xxhash.xxh32_intdigest(ascii(stamps).encode())
        return sum(stamp[0] for stamp in stamps.values()), whole, whole
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def fingerprint_code(tree: ast.AST) -> str:
    """A digest that is blind to comments, formatting and docstrings. Changes `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, _SCOPES) and ast.get_docstring(node) is not None:
            del node.body[0]
    with _deep_recursion():
        return digest(ast.unparse(tree).encode())


def fingerprint_source(source: bytes, role: Role) -> str:
    """The fingerprint of a Python file. Raises SyntaxError."""
    return f"{role}:{fingerprint_code(effective_tree(source, role))}"


def fingerprint_bytes(path: Path) -> str:
    """The fingerprint of a file that counts byte for byte, or of all the images in a folder."""
    if path.is_dir():
        images = {name: fingerprint_bytes(file) for name, file in _images(path).items()}
        return xxhash.xxh3_128_hexdigest(ascii(images).encode())
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def fingerprint_file(path: Path, role: Role = "script") -> str:
    """The fingerprint of any file that a trial reads. `role` matters only for Python."""
    size, modified, _ = stamp_of(path)
    if size > _LARGEST_OPENED:
        return f"dated:{size}:{modified}"
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError):
            return fingerprint_source(path.read_bytes(), role)
    return fingerprint_bytes(path)


def role_of(fingerprint: str) -> Role:
    """Whether a fingerprint was taken of its file as a module or as a script."""
    return "module" if fingerprint.startswith("module:") else "script"


def matches(path: Path, fingerprint: str) -> bool:
    """Whether the file is there, and still has this fingerprint."""
    with suppress(OSError, SyntaxError, ValueError):
        if ":" in fingerprint:
            return fingerprint_file(path, role_of(fingerprint)) == fingerprint
        # Format 1 gave the fingerprints of Python no prefix.
        return fingerprint_bytes(path) == fingerprint or (
            path.suffix == ".py" and fingerprint_code(ast.parse(path.read_bytes())) == fingerprint
        )
    return False


def effective_tree(source: bytes, role: Role) -> ast.Module:
    """The syntax tree of a Python file, less what cannot change a result."""
    tree = ast.parse(source)
    used = _names(tree)
    with _deep_recursion():
        tree = _Pruner(role).visit(tree)
    idle = used - _names(tree)  # the names that only hints and the main block had a use for

    def is_needed(module: str, alias: ast.alias) -> bool:
        name = alias.asname or alias.name.partition(".")[0]
        is_for_hints = name in idle or module in ("typing", "__future__")
        return not is_for_hints or is_user_module(module)

    for node in list(tree.body):
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            package = getattr(node, "module", None)
            node.names = [each for each in node.names if is_needed(package or each.name, each)]
            if not node.names:
                tree.body.remove(node)
    return tree


def _images(folder: Path | str) -> dict[str, Path]:
    files = {name: Path(folder, name) for name in visible_files(folder) if is_image(name)}
    return {name: file for name, file in files.items() if file.is_file()}


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


class _Pruner(ast.NodeTransformer):
    def __init__(self, role: Role) -> None:
        self._guards = _TYPE_GUARDS + _MAIN_GUARDS * (role == "module")
        self._fields: set[ast.stmt] = set()

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) in self._guards else node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._fields.update(node.body)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        self.generic_visit(node)
        if node in self._fields:  # a hint makes it a dataclass's field, whichever the type
            node.annotation = ast.Constant("ClassVar" in ast.unparse(node.annotation))
            return node
        return node.value and ast.Assign([node.target], node.value, lineno=node.lineno)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)

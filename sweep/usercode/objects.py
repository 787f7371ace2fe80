"""A function that is given as an object, from a notebook or a script: its pickle and fingerprints.

Its file cannot stand for it: a notebook has none, and a script also holds the sweep, which may be
edited freely. So it counts by its own source, and by every function, class and value that it names.
"""

import ast
import dis
import io
import linecache
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from sweep.spec.names import digest
from sweep.usercode.description import Description
from sweep.usercode.fingerprints import fingerprint_code
from sweep.usercode.instances import array_content, library_state
from sweep.usercode.ownership import is_user_module

_SCALARS = (bool, int, float, complex, str, bytes, range, Enum, type(None))
_CACHED: Any = type(lru_cache(print))
_DEEPEST = 100  # well inside Python's limit on recursion
_REFLECTION = {"vars", "getattr", "attrgetter", "__dict__", "_get_kwargs"}


def pickle_object(function: Any) -> bytes:
    """The bytes that carry a function which was given as an object to a worker."""
    _Pickler(content := io.BytesIO()).dump(function)
    return content.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # `functools.cache` pickles by name, and a worker has no notebook to look that up in.
        if isinstance(value, _CACHED) and _travels_by_value(value, value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


def add_object(description: Description, function: Any, name: str) -> None:
    """Adds a function that was given as an object, and what it uses, to the `description`."""
    walk = _Walk(description)
    walk.add(f"the function {name}", function)
    for label, namespace in walk.namespaces:
        for attribute in sorted(walk.read_from(label, namespace)):
            walk.add(f"{label}.{attribute}", getattr(namespace, attribute))


class _Walk:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._added: dict[str, list[Any]] = {}
        self._open: list[int] = []  # the values being described, to cut cycles short
        self._modules: set[str] = set()
        self.namespaces: list[tuple[str, Any]] = []
        self._attributes: set[str] = set()
        self._dotted: set[str] = set()  # names that are used as in `args.lr`
        self._handed_on: set[str] = set()  # and as in `build(args)`
        self._has_project_files = False
        self._states: dict[int, tuple[Any, str]] = {}  # by id; holding the object keeps it unique

    def read_from(self, label: str, namespace: Any) -> set[str]:
        """A script's `args` holds options for the sweep too, so only those it may read count."""
        may_reach_a_file = self._has_project_files and label not in self._dotted
        if may_reach_a_file or label in self._handed_on or self._attributes & _REFLECTION:
            return set(vars(namespace))
        return self._attributes & vars(namespace).keys()

    def add(self, label: str, value: Any) -> None:
        """Gives `value` a fingerprint of its own, so that a change to it can be named."""
        namesakes = self._added.setdefault(label, [])
        if any(value is other for other in namesakes):
            return
        namesakes.append(value)
        key = label if len(namesakes) == 1 else f"{label} ({len(namesakes)})"
        self._description.fingerprints[key] = self._portable(self._describe(label, value))

    def _describe(self, label: str, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        if id(value) in self._open or len(self._open) > _DEEPEST:
            return "itself"
        self._open.append(id(value))
        try:
            return self._parts(label, value)
        finally:
            self._open.pop()

    def _parts(self, label: str, value: Any) -> Any:
        describe = partial(self._describe, label)
        match value:
            case os.PathLike():
                return os.path.relpath(value, self._description.base)
            case list() | tuple():
                return list(map(describe, value))
            case set() | frozenset():
                return sorted(repr(describe(item)) for item in value)
            case dict():
                return sorted(repr(describe(item)) for item in value.items())
            case Namespace() | SimpleNamespace():
                # One that holds itself would be met again under ever longer labels.
                if not any(v is value and label.startswith(f"{k}.") for k, v in self.namespaces):
                    self.namespaces.append((label, value))
                return "namespace"
            case ModuleType():
                self._add_module(value.__name__)
                return value.__name__
            case partial():
                return describe([value.func, value.args, value.keywords])
            case MethodType():
                return describe([value.__func__, value.__self__])
            case property():
                return describe([value.fget, value.fset])
            case FunctionType() if _travels_by_value(value, value.__globals__.get("__name__")):
                return self._function(label, value)
            case type() if _travels_by_value(value, value.__module__):
                return describe([value.__bases__, _members(vars(value))])
            case type() | FunctionType():
                self._add_module(value.__module__)
                return [value.__qualname__, describe(getattr(value, "__wrapped__", None))]
        return self._instance(label, value)

    def _instance(self, label: str, value: Any) -> Any:
        kind, describe = type(value), partial(self._describe, label)
        if hasattr(kind, "__array__") or hasattr(kind, "toarray"):
            with suppress(TypeError, ValueError, RuntimeError):  # a type that NumPy lacks
                return array_content(value)
            if not is_user_module(kind.__module__):
                return kind.__qualname__
        if hasattr(kind, "get_params"):  # a scikit-learn estimator
            return describe([kind, value.get_params(deep=False)])
        if is_dataclass(value) or is_user_module(kind.__module__):
            slots = {name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())}
            return describe([kind, _members(getattr(value, "__dict__", slots))])
        if wrapped := getattr(value, "__wrapped__", None):  # a cache or a static method
            return [kind.__qualname__, describe(wrapped)]
        if id(value) not in self._states:
            state = self._portable(describe(library_state(value)))
            self._states[id(value)] = (value, state)
        return [kind.__qualname__, self._states[id(value)][1]]

    def _portable(self, parts: Any) -> str:
        """A digest that stays the same when the project moves."""
        return digest(repr(parts).replace(f"{self._description.base}{os.sep}", "").encode())

    def _function(self, label: str, function: FunctionType) -> Any:
        code, enclosed = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                enclosed[name] = cell.cell_contents
        named = {name for inner in _nested(code) for name in self._scan(inner)}
        used = _members({k: v for k, v in function.__globals__.items() if k in named})
        for name, value in sorted((used | enclosed).items()):
            self.add(name, value)
        defaults = self._describe(label, [function.__defaults__, function.__kwdefaults__])
        return [_source(code) or _instructions(code), defaults]

    def _scan(self, code: CodeType) -> Iterator[str]:
        """Gives the globals that `code` names, and notes its imports and how it uses each name."""
        self._attributes.update(code.co_names)
        steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
        for step, following in pairwise(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                is_dotted = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                (self._dotted if is_dotted else self._handed_on).add(step.argval)
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield step.argval
            elif step.opname == "IMPORT_NAME":
                for name in ("", *(f".{name}" for name in code.co_names)):
                    self._add_module(step.argval + name)  # `from a import b` may be a.b

    def _add_module(self, name: str | None) -> None:
        if name and name not in self._modules and name != "__main__":
            self._modules.add(name)
            if is_user_module(name):
                self._description.add_module(name, "function")
                self._has_project_files = True


def _travels_by_value(value: Any, module: str | None) -> bool:
    """Whether a worker gets this from the pickle, and not by importing its module."""
    if module == "__main__" or module not in sys.modules:
        return True
    return "<" in value.__qualname__ and is_user_module(module)


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Without Python's own bookkeeping, such as `__doc__`, `__file__` and `__slotnames__`."""
    return {
        name: value
        for name, value in namespace.items()
        if not name.startswith("__") or (callable(value) and not name.startswith("__annotate"))
    }


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> list[str]:
    """The fingerprint of its definition. Lambdas that share a line count together."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return []
    return [
        fingerprint_code(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]


def _instructions(outer: CodeType) -> list[Any]:
    """For code with no source, as from `exec` or a plain prompt."""
    steps = [(s.opname, s.argval) for code in _nested(outer) for s in dis.get_instructions(code)]
    return [
        (name, sorted(map(repr, argument)) if isinstance(argument, frozenset) else argument)
        for name, argument in steps
        if not isinstance(argument, CodeType)
    ]

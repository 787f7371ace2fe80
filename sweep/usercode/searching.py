"""Stops an Optuna script that would run its own search as soon as it is imported."""

import ast
import sys
import traceback
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from sweep.errors import InputError
from sweep.usercode.fingerprints import effective_tree

_SEARCHING = {"optimize", "ask"}  # the methods of Optuna's Study that begin a trial


class _Searching(BaseException):
    """Unwinds the import. Not an Exception, so that the script does not catch it."""


@contextmanager
def refusing_searches(sources: Collection[bytes]) -> Iterator[None]:
    """Raises InputError, before Optuna has begun a trial, if the block asks it for one.

    Tracing makes imports half as slow again, so only `sources` that might search are traced.
    """
    places: list[str] = []

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        if (method := frame.f_code.co_name) in _SEARCHING:
            study = getattr(sys.modules.get("optuna"), "Study", ())
            if isinstance(frame.f_locals.get("self"), study):
                line = [each for each in traceback.extract_stack() if each.name == "<module>"][-1]
                places.append(f"{Path(line.filename).name}:{line.lineno} calls study.{method}")
                raise _Searching

    if not _might_search(sources):
        yield
        return
    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)
        if places:  # whatever the script has made of _Searching
            raise InputError(
                f"{places[0]} as it is imported, so every worker would run that search too. Put "
                "the code that creates, runs and prints the study under "
                '`if __name__ == "__main__":`.',
                ("function",),
            ) from None


def _might_search(sources: Collection[bytes]) -> bool:
    """Whether a name in `_SEARCHING` is used on import, or by a definition that is used then."""
    if not any(b"optuna" in source for source in sources):
        return False
    uses: defaultdict[str, set[str]] = defaultdict(set)  # by definition, and "" for the rest
    for source in sources:
        for statement in effective_tree(source, "module").body:
            for node in ast.walk(statement):
                names = (getattr(node, field, "") for field in ("id", "attr", "name"))
                uses[getattr(statement, "name", "")].update(filter(None, names))
    reached, waiting = set(), [""]
    while waiting:
        reached.add(name := waiting.pop())
        waiting += uses.pop(name, ())
    return not reached.isdisjoint(_SEARCHING)

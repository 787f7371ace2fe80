"""The private names by which Python starts a script and ends it.

A fork skips both, so it needs them to look like an interpreter of its own.
"""

import atexit
import ctypes
import gc
import io
import runpy
import sys
import threading
import weakref
from contextlib import suppress
from types import ModuleType


def run_module_as_main(name: str) -> None:
    """Does what `python -m name` does. `runpy.run_module` takes `__main__` away as it returns."""
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def disown_finalizers() -> None:
    """Keeps a fork's exit from running its parent's finalizers, which remove temporary folders."""
    for finalizer in list(vars(weakref.finalize)["_registry"]):
        finalizer.atexit = False


def shut_down(main: ModuleType | None = None) -> None:
    """Does what a script can see of Python's own exit, without the slow teardown of libraries.

    It waits for threads, runs `atexit` handlers, deletes the variables of the module `main`, and
    closes every file that was opened since `gc.freeze()`. Call it on the main thread, and then
    call `os._exit`.
    """
    for file in _open_files():  # first of all, in case a thread or a handler never ends
        with suppress(Exception):
            file.flush()
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]  # a fork may lack its handler
    variables = vars(main) if main else {}
    for name in reversed([name for name in variables if not name.startswith("__")]):
        if not isinstance(variables[name], ModuleType):
            del variables[name]
    standard = (sys.stdout, sys.stderr)
    for file in _open_files():
        with suppress(Exception):
            file.flush() if file in standard else file.close()
    gc.collect()
    for stream in standard:
        with suppress(Exception):
            stream.flush()
    ctypes.CDLL(None).fflush(None)


def _open_files() -> list[io.IOBase]:
    files = [found for found in gc.get_objects() if issubclass(type(found), io.IOBase)]
    return sorted(files, key=_closing_rank)


def _closing_rank(file: io.IOBase) -> tuple[bool, ...]:
    """Sorts the outermost files first, so that each still has somewhere to write what it holds."""
    is_buffer = isinstance(file, io.BufferedWriter | io.BufferedRandom)
    return isinstance(file, io.FileIO), is_buffer, not isinstance(file, io.TextIOBase)

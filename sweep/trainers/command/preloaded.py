"""Running a Python script in a fork that has its libraries already, as if it had just started."""

import atexit
import builtins
import ctypes
import faulthandler
import gc
import io
import json
import multiprocessing.process
import multiprocessing.resource_tracker
import os
import runpy
import stat
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_CHANNELS = (stat.S_IFIFO, stat.S_IFSOCK)


def cold_search_path(cwd: Path) -> list[str]:
    """A fresh interpreter's `sys.path`, without the folders of whatever started the sweep."""
    command = [sys.executable, "-P", "-c", "import json, sys; print(json.dumps(sys.path))"]
    return json.loads(subprocess.check_output(command, cwd=cwd).splitlines()[-1])


def run_as_main(
    arguments: list[str], cwd: Path, environment: Mapping[str, str], search_path: list[str]
) -> NoReturn:
    """Call this in the fork."""
    _forget_the_worker()
    os.chdir(cwd)
    os.environ.update(environment)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    status = 0
    try:
        if arguments[0] == "-m":
            sys.argv, sys.path[:] = ["-m", *arguments[2:]], [str(Path.cwd()), *search_path]
            runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
        else:
            script = Path(arguments[0]).absolute()
            sys.argv, sys.path[:] = arguments, [str(script.resolve().parent), *search_path]
            main.__file__, main.__loader__ = str(script), SourceFileLoader("__main__", str(script))
            exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(main))
    except SystemExit as exit:
        status = _status_of(exit.code)
    except BaseException as error:
        status, traceback = 1, error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
    _shut_down(main)
    os._exit(status & 0xFF)


def _forget_the_worker() -> None:
    gc.freeze()  # whatever the collector finds later is the script's
    faulthandler.disable()
    for finalizer in list(vars(weakref.finalize)["_registry"]):
        finalizer.atexit = False  # or its exit would remove the parent's temporary folders
    # The lifelines must close when their owners die, so no script may hold one open.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            if descriptor > 2 and stat.S_IFMT(os.fstat(descriptor).st_mode) in _CHANNELS:
                os.dup2(null, descriptor, inheritable=False)
    os.close(null)
    process: Any = multiprocessing.process
    process._parent_process = None
    vars(process.current_process()).update(_name="MainProcess", _identity=(), _parent_pid=None)
    multiprocessing.resource_tracker._resource_tracker.__init__()  # type: ignore[misc]
    # Python's `random` reseeds itself in a fork. These do not.
    for library in ("numpy.random", "torch"):
        if module := sys.modules.get(library):
            module.seed()


def _status_of(code: Any) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def _shut_down(main: ModuleType) -> None:
    """What a script can see of Python's own exit, without the slow teardown of its libraries."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for name in reversed([name for name in vars(main) if not name.startswith("__")]):
        if not isinstance(vars(main)[name], ModuleType):
            del vars(main)[name]
    standard = (sys.stdout, sys.stderr)
    files = [found for found in gc.get_objects() if issubclass(type(found), io.IOBase)]
    for file in sorted(files, key=_closing_rank):
        with suppress(Exception):
            file.flush() if file in standard else file.close()
    gc.collect()
    for stream in standard:
        with suppress(Exception):
            stream.flush()
    ctypes.CDLL(None).fflush(None)


def _closing_rank(file: Any) -> tuple[bool, ...]:
    """Outermost first, so that each still has somewhere to write what it holds."""
    is_buffer = isinstance(file, io.BufferedWriter | io.BufferedRandom)
    return isinstance(file, io.FileIO), is_buffer, not isinstance(file, io.TextIOBase)

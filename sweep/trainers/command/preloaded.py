"""Running a Python script in a fork that has its libraries already, as if it had just started."""

import builtins
import faulthandler
import gc
import json
import os
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from sweep.internals import python
from sweep.internals.multiprocessing import become_main_process

_CHANNELS = (stat.S_IFIFO, stat.S_IFSOCK)


def cold_search_path(cwd: Path) -> list[str]:
    """A fresh interpreter's `sys.path`, without the folders of whatever started the sweep."""
    command = [sys.executable, "-P", "-c", "import json, sys; print(json.dumps(sys.path))"]
    return json.loads(subprocess.check_output(command, cwd=cwd).splitlines()[-1])


def run_as_main(
    arguments: list[str], cwd: Path, environment: Mapping[str, str], search_path: list[str]
) -> NoReturn:
    """Runs `python ARGUMENTS` in this process, which must be a fork, and exits with its status.

    `environment` is added to the fork's own, and `search_path` comes from `cold_search_path`.
    """
    _forget_the_worker()
    os.chdir(cwd)
    os.environ.update(environment)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    status = 0
    try:
        if arguments[0] == "-m":
            sys.argv, sys.path[:] = ["-m", *arguments[2:]], [str(Path.cwd()), *search_path]
            python.run_module_as_main(arguments[1])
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
    python.shut_down(main)
    os._exit(status & 0xFF)


def _forget_the_worker() -> None:
    gc.freeze()  # whatever the collector finds later is the script's
    faulthandler.disable()
    python.disown_finalizers()
    # The lifelines must close when their owners die, so no script may hold one open.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            if descriptor > 2 and stat.S_IFMT(os.fstat(descriptor).st_mode) in _CHANNELS:
                os.dup2(null, descriptor, inheritable=False)
    os.close(null)
    become_main_process()
    # Python's `random` reseeds itself in a fork. These do not.
    for library in ("numpy.random", "torch"):
        if module := sys.modules.get(library):
            module.seed()


def _status_of(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1

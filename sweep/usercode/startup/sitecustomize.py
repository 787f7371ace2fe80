"""Notes the files that this process reads and writes, through Python's audit events.

A worker imports this as a module of sweep. A Python that a trial starts runs it as
`sitecustomize`, and may be of another version and lack sweep, so it needs only `os` and `sys`.
"""

import os
import sys

VARIABLE = "SWEEP_OPENED_FILES"  # the arguments of `Notebook`, one a line
MOST_FILES = 20_000  # other than Python's, since a data set can have millions
MAYBE = "-maybe"  # ends the name of the list of files that trials may be writing

_EVENTS = frozenset(["open", "import", "os.rename", "os.remove", "sqlite3.connect"])
_WRITING = os.O_WRONLY | os.O_TRUNC
_SKIPPED = ("/proc/", "/sys/", "/dev/", os.path.dirname(os.__file__) + "/")


class Notebook:
    """Appends each file that is read to `reads`, once for each version of it.

    It also appends to `writes` each file that is written, and to `writes + MAYBE` each that is
    opened to both read and write. Those are named relative to `base`. Nothing in the folder
    `trials` is noted.
    """

    def __init__(self, reads: str, writes: str, base: str, trials: str) -> None:
        self.reads = reads
        self._writes, self._base = writes, base
        self._skipped = (*_SKIPPED, trials + "/", os.path.dirname(reads) + "/", writes)
        self._trials = trials + "/"
        self._noted: "set[bytes]" = set()  # noqa: UP037 (Python 3.8 would evaluate it)
        self._written: "set[tuple[str, str]]" = set()  # noqa: UP037
        self._data_files = 0
        self.has_read_trial_files = False

    def audit(self, event: str, arguments: tuple) -> None:
        if event in _EVENTS:
            try:  # noqa: SIM105 (contextlib is one more import)
                self._on_event(event, arguments)
            except (OSError, TypeError, ValueError):
                pass  # the program's own call fails in the same way, or it opens a descriptor

    def _on_event(self, event: str, arguments: tuple) -> None:
        if event == "import":
            self._on_read(arguments[1], "importlib")  # which only a compiled module has
        elif event == "open" and arguments[2] & _WRITING:
            self._on_write(arguments[0])
        elif event == "sqlite3.connect":
            if os.fsdecode(arguments[0]) not in ("", ":memory:"):
                self._on_update(arguments[0], _caller())
        elif event == "open" and arguments[2] & os.O_RDWR:
            self._on_update(arguments[0], _caller())
        elif event == "open":
            self._on_read(arguments[0], _caller())
        elif arguments[-1] == -1:  # or else the name is relative to some other folder
            for name in arguments[: 2 if event == "os.rename" else 1]:
                self._on_write(name)

    def _on_read(self, name: str, caller: str) -> None:
        path = os.path.abspath(os.fsdecode(name))
        if path.startswith(self._trials) and not caller.startswith("sweep."):
            self.has_read_trial_files |= not path.endswith(("/params.json", "/train.log"))
        # Tracebacks and `inspect` read source without running it.
        if self._is_skipped(path) or caller == "tokenize":
            return
        folder, _, cached = path.rpartition("/__pycache__/")
        if folder:
            path = os.path.join(folder, cached.partition(".")[0] + ".py")
        is_import = "importlib" in caller
        if self._data_files <= MOST_FILES or path.endswith(".py"):
            status = os.stat(path)
            facts = (is_import, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            line = b"%d %d %d %d " % facts + os.fsencode(path)
            if line not in self._noted:
                self._noted.add(line)
                self._data_files += not path.endswith(".py")
                _append(self.reads, line)

    def _on_update(self, name: str, caller: str) -> None:
        if os.path.isfile(name):
            self._on_write(name, MAYBE)
            self._on_read(name, caller)
        else:
            self._on_write(name)

    def _on_write(self, name: str, ending: str = "") -> None:
        path = os.path.abspath(os.fsdecode(name))
        if self._is_skipped(path) or "/__pycache__/" in path or (path, ending) in self._written:
            return
        if len(self._written) < MOST_FILES or os.path.isfile(path):
            self._written.add((path, ending))
            label = os.path.relpath(os.path.realpath(path), self._base)
            _append(self._writes + ending, os.fsencode(label))

    def _is_skipped(self, path: str) -> bool:
        is_installed = "/site-packages/" in path or "/dist-packages/" in path
        return is_installed or path.startswith(self._skipped)


def _caller() -> str:
    """The name of the module whose code is opening a file."""
    try:
        frame = sys._getframe(3)
    except ValueError:  # Python itself is opening the script
        return ""
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    loader = frame
    while loader.f_back and "importlib" in loader.f_globals.get("__name__", ""):
        loader = loader.f_back
    # `python -m` has importlib read the module, and then runs it as a script.
    is_run = loader.f_globals.get("__name__") == "runpy"
    return "runpy" if is_run else frame.f_globals.get("__name__", "")


def _append(path: str, line: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    try:
        os.write(descriptor, line + b"\0")
    finally:
        os.close(descriptor)


def _start_in_a_program() -> None:
    here, ours = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        notebook = Notebook(*os.environ[VARIABLE].split("\n"))
        sys.addaudithook(notebook.audit)
    try:
        __import__(__name__)  # the environment's own, which this one came in front of
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start_in_a_program()

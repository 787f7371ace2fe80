"""Writing files so that no reader sees half of one, and getting them onto the disk."""

import ctypes
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweep.errors import SweepError

_FULL = (errno.ENOSPC, errno.EDQUOT)
_NEARLY_FULL_BYTES = 64 * 1024


class DiskFullError(SweepError):
    """A write failed for lack of room, which ends the run and fails no trial."""

    def __init__(self, folder: Path, detail: str = "") -> None:
        super().__init__(
            f"The disk that holds {folder}, or another that trials write to, is full. Nothing is "
            f"lost: make room, then run the same command again.{detail}"
        )


def says_disk_full(text: str) -> bool:
    """Whether `text` has the system's words for a full disk or quota."""
    return any(os.strerror(code).lower() in text.lower() for code in _FULL)


def is_disk_full(error: BaseException, folder: Path) -> bool:
    """Whether `error`, or one that led to it, comes of a full disk. The study is in `folder`."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, DiskFullError) or getattr(cause, "errno", None) in _FULL:
            return True
        if says_disk_full(str(cause)):
            return True
        cause = cause.__cause__ or cause.__context__
    # Many libraries turn a failed write into an error of their own.
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        return usage.total > 0 and usage.free < _NEARLY_FULL_BYTES
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which then takes the place of `path` in one step."""
    aside = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield aside
        aside.replace(path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise


@contextmanager
def explaining_write(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise SweepError(f"Cannot write {path}: {error.strerror}.") from None


def sync_file_system(folder: Path) -> None:
    """Gets the file system of `folder` onto the disk. An fsync for each file costs far more."""
    if sys.platform != "linux":
        os.sync()
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)


def log_tail(log: Path, lines: int = 30) -> str:
    """The last `lines` of a log, or "" if there is none."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - 200 * lines, 0))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    return ""


def size_of(paths: Iterable[Path]) -> int:
    """The bytes in these files and folders. Links are not followed."""
    total, waiting = 0, list(map(str, paths))
    while waiting:
        with suppress(OSError):  # a run may be removing checkpoints
            if stat.S_ISDIR((found := os.lstat(path := waiting.pop())).st_mode):
                waiting += (entry.path for entry in os.scandir(path))
            else:
                total += found.st_size
    return total

"""Writing files so that no reader sees half of one, and getting them onto the disk."""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweep.errors import SweepError

_NEARLY_FULL_BYTES = 64 * 1024


class DiskFullError(SweepError):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"The disk that holds {folder} is full. Nothing is lost: make room, then run the "
            "same command again."
        )


def is_disk_full(error: BaseException, folder: Path, wrote_there: bool = True) -> bool:
    """Whether `error` comes of the disk that holds `folder`. A trainer may fill another."""
    code = error.errno if isinstance(error, OSError) else None
    if isinstance(error, DiskFullError) or code == errno.EDQUOT:
        return True
    if code == errno.ENOSPC and wrote_there:
        return True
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
    try:
        yield
    except OSError as error:
        raise SweepError(f"Cannot write {path}: {error.strerror}.") from None


def sync_file_system(folder: Path) -> None:
    """One call for a whole batch: an fsync for each small file would cost far more."""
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
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - 200 * lines, 0))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    return ""

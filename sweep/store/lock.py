"""One coordinator at a time. The kernel drops the lock with its holder, so none is ever stale."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sweep.errors import InputError, SweepError
from sweep.store.paths import StudyPaths

# `is_live` holds the lock for an instant, which must not turn a coordinator away.
_PATIENCE_SECONDS = 0.5


@contextmanager
def holding(paths: StudyPaths) -> Iterator[None]:
    """Holds the study's lock within the block. Raises InputError if another run has it."""
    paths.root.mkdir(parents=True, exist_ok=True)
    with paths.lock.open("a+b", buffering=0) as file:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _take(file.fileno(), paths):
            if time.monotonic() > deadline:
                file.seek(0)
                raise InputError(
                    f"{paths.root} is already running, in {file.read().decode()}. "
                    "Wait for it or stop it; `sweep status` works meanwhile."
                )
            time.sleep(0.02)
        file.truncate(0)
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        file.write(f"process {os.getpid()} on {socket.gethostname()} since {since}".encode())
        try:
            yield
        finally:
            file.truncate(0)


def is_live(paths: StudyPaths) -> bool:
    """Whether a run holds the study's lock now."""
    try:
        with paths.lock.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError:  # no run has made the file, or none could lock it from here
        return False


def holder_of(paths: StudyPaths) -> str:
    """The run that holds the lock or was killed with it, in words. Empty if there is none."""
    return paths.lock.read_text() if paths.lock.exists() else ""


def _take(descriptor: int, paths: StudyPaths) -> bool:
    try:
        return _try_lock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        raise SweepError(
            f"The file system that holds {paths.root} cannot lock files (flock: {error.strerror}), "
            "and without a lock two runs could damage the study. Choose a --dir on another file "
            "system, or have this one mounted with locks: `-o flock` for Lustre, and no `nolock` "
            "for NFS."
        ) from None


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

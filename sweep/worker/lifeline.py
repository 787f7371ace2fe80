"""Making sure that a process and its descendants die with their owner.

A thread cannot do it, since a trial may hold the GIL for ever. So a tiny shell waits on a pipe
whose other end only the owner holds. The kernel closes that end however the owner dies.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

# Each script gets Python, this file and its own arguments. The shell only waits, since it is small.
# Then it stops the leader at once, and has this file find the leader's descendants.
_PREAMBLE = """
trap '' HUP INT TERM
python=$1 file=$2
end() { "$python" -S -P "$file" $1; }
exec 3<&0
"""
_WATCHDOG = """
(read -r _ <&3; kill -STOP $3; [ "$4" ] && rm -rf -- "$4"; end $3; kill -KILL 0) &
"""
_GROUP_WATCHDOG = """
(while read -r line <&3; do leader=$line; done; [ "$leader" ] || exit
kill -STOP -$leader; end $leader; kill -KILL -$leader) &
"""


def guard(lifeline: int, remove: Path | None = None) -> None:
    """Makes this process lead a group that ends when the pipe `lifeline` closes.

    `remove` is a temporary folder that goes with it.
    """
    if os.getsid(0) != os.getpid():
        os.setsid()
    arguments = [str(os.getpid()), str(remove or "")]
    _start_shell(_WATCHDOG, "sweep-watchdog", arguments, lifeline)


class GroupGuard:
    """Ends another process group, and all that descends from its leader, if this process dies."""

    def __init__(self) -> None:
        theirs, self._pipe = os.pipe()
        start_detached(_GROUP_WATCHDOG, "sweep-guard", [], theirs)

    def hold(self, leader: int | None) -> None:
        """Takes that group in place of the one before."""
        os.write(self._pipe, f"{leader or ''}\n".encode())


def start_detached(script: str, name: str, arguments: list[str], pipe: int) -> None:
    """Starts a script in a session of its own, which whatever ends this process spares."""
    _start_shell(script, name, arguments, pipe, start_new_session=True)


def _start_shell(script: str, name: str, arguments: list[str], pipe: int, **options: Any) -> None:
    """Hands `pipe` over to a script that goes on in the background."""
    subprocess.run(
        ["/bin/sh", "-c", _PREAMBLE + script, name, sys.executable, __file__, *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(psutil.__file__).parent.parent)},
        stdin=pipe,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=True,
        **options,
    )
    os.close(pipe)


def descendants_of(pid: int) -> list[psutil.Process]:
    """The processes below `pid` at any depth, or none if it has gone."""
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def kill_tree(leader: int, strays: Sequence[psutil.Process] = ()) -> None:
    """Ends a process group, its leader's descendants, and `strays` that were orphaned since."""
    with suppress(ProcessLookupError, PermissionError):
        if os.getpgrp() != leader:  # a watchdog is in the group, and has stopped its leader
            os.killpg(leader, signal.SIGSTOP)
    stopped: set[psutil.Process] = set()
    # All are stopped before any is killed, so that none can start another that would be missed.
    while found := {*descendants_of(leader), *strays} - stopped:
        stopped |= found
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
    for process in stopped:
        with suppress(psutil.Error):
            process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    kill_tree(int(sys.argv[1]))

"""Making sure that a process and its descendants die with their owner.

A thread cannot do it, since a trial may hold the GIL for ever. So a tiny shell waits on a pipe
whose other end only the owner holds. The kernel closes that end however the owner dies.
"""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

# The walk finds descendants that left the process group; the last kill finds orphans that stayed.
_END = """
trap '' HUP INT TERM
end() {
    kill -STOP $1
    for child in $(cat /proc/$1/task/*/children); do end $child; done
    kill -KILL $1
}
exec 3<&0
"""
_WATCHDOG = f"""{_END}
(read -r _ <&3; end $1; [ "$2" ] && rm -rf -- "$2"; kill -KILL 0) &
"""
_LEASH = f"""{_END}
(while read -r line <&3; do leader=$line; done; [ "$leader" ] || exit
end $leader; kill -KILL -$leader) &
"""


def guard(lifeline: int, remove: Path | None = None) -> None:
    """Makes this process lead a group that ends when the pipe `lifeline` closes.

    `remove` is a temporary folder that goes with it.
    """
    if os.getsid(0) != os.getpid():
        os.setsid()
    _start_shell(_WATCHDOG, ["sweep-watchdog", str(os.getpid()), str(remove or "")], lifeline)


class Leash:
    """Ends another process group, and all that descends from its leader, if this process dies."""

    def __init__(self) -> None:
        theirs, self._pipe = os.pipe()
        # In a session of its own, so that whatever ends this process's group spares it.
        _start_shell(_LEASH, ["sweep-leash"], theirs, start_new_session=True)

    def hold(self, leader: int | None) -> None:
        """Takes that group in place of the one before."""
        os.write(self._pipe, f"{leader or ''}\n".encode())


def _start_shell(script: str, arguments: list[str], pipe: int, **options: Any) -> None:
    """Hands `pipe` over to a script that goes on in the background."""
    command, quiet = ["/bin/sh", "-c", script, *arguments], subprocess.DEVNULL
    subprocess.run(command, stdin=pipe, stdout=quiet, stderr=quiet, check=True, **options)
    os.close(pipe)


def descendants_of(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def kill_tree(leader: int, strays: Sequence[psutil.Process] = ()) -> None:
    """Ends a process group, its leader's descendants, and `strays` that were orphaned since."""
    descendants = [*descendants_of(leader), *strays]
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()

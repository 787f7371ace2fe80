"""Making sure that a process and its descendants die with their owner.

A thread cannot do it, since a trial may hold the GIL for ever. So a tiny shell waits on a pipe
whose other end only the owner holds. The kernel closes that end however the owner dies.
"""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

# The walk finds descendants that left the process group; the last kill finds orphans that stayed.
_WATCHDOG = """
trap '' HUP INT TERM
end() {
    kill -STOP $1
    for child in $(cat /proc/$1/task/*/children); do end $child; done
    kill -KILL $1
}
exec 3<&0
(read -r _ <&3; end $1; [ "$2" ] && rm -rf -- "$2"; kill -KILL 0) &
"""


def guard(lifeline: int, remove: Path | None = None) -> None:
    """Makes this process lead a group that ends when the pipe `lifeline` closes.

    `remove` is a temporary folder that goes with it.
    """
    if os.getsid(0) != os.getpid():
        os.setsid()
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCHDOG, "sweep-watchdog", str(os.getpid()), str(remove or "")]
    subprocess.run(command, stdin=lifeline, stdout=quiet, stderr=quiet, check=True)
    os.close(lifeline)


def kill_tree(leader: int) -> None:
    """Ends a process group and all that descends from its leader, now."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(leader).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()

"""A relay's right to run workers, which lapses unless the coordinator keeps renewing it.

The coordinator gives a trial to another worker only when the lease that it trained under is over:
either its time is up, or its folder holds a mark that says so. A small process keeps the time,
since the Dask worker may be the very thing that is frozen. It holds a pipe that is every worker's
lifeline.
"""

import struct
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

KILLING_SECONDS = 0.5  # from the end of a lease to the end of its workers
_MARK = "over"
_KEEPER = """
import os, select, signal, struct, sys, time
deadline, killing = map(float, sys.argv[1:3])
try:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # leaves the mark before SIGKILL follows
    while (left := deadline - time.monotonic()) > 0 and select.select([0], [], [], left)[0]:
        deadline = struct.unpack("d", os.read(0, 8) or bytes(8))[0]
finally:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.close(1)
    time.sleep(killing)
    open(sys.argv[3], "w").close()
"""


class Lease:
    """A lease of `seconds`, taken by making `folder`.

    Raises FileExistsError if it was taken before: Dask can run one task twice.
    """

    def __init__(self, folder: Path, seconds: float) -> None:
        folder.mkdir()
        self._mark, self._seconds = folder / _MARK, seconds
        self._deadline = time.monotonic() + seconds
        self.lifeline, held = Pipe(duplex=False)
        arguments = map(str, (self._deadline, KILLING_SECONDS, self._mark))
        with held:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _KEEPER, *arguments],
                stdin=subprocess.PIPE,
                stdout=held.fileno(),
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._deadline and not self.lifeline.poll()

    def renew(self, since: float) -> None:
        """Starts the lease again from `since`, on this machine's clock, unless it has lapsed."""
        assert self._keeper.stdin
        if self.is_held:
            self._deadline = since + self._seconds
            with suppress(BrokenPipeError):
                self._keeper.stdin.write(struct.pack("d", self._deadline))

    def close(self) -> None:
        """Marks the lease as over. Call this once the workers have ended."""
        with self._keeper, self.lifeline:
            self._keeper.kill()
        with suppress(OSError):
            self._mark.touch()


def is_marked_over(folder: Path) -> bool:
    """Whether the workers under the lease in `folder` are known to have ended."""
    # By listing, since NFS remembers for a minute that a name was missing.
    with suppress(OSError):
        return any(path.name == _MARK for path in folder.iterdir())
    return False

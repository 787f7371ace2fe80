"""What other processes ask of a study's run: one small file each, in the study's folder.

Anyone who shares the folder may leave a request. Only the coordinator acts on it, and it removes
the file once the journal has the outcome. So a request waits out a kill, and the time between runs.
"""

import json
import os
import re
import secrets
import time
from contextlib import suppress
from typing import TypedDict

from sweep.spec.space import Params
from sweep.spec.values import packed, unpacked
from sweep.store.files import explaining_write
from sweep.store.paths import StudyPaths

_NAME = re.compile(r"\d{20}-[0-9a-f]{8}\.json")


class Request(TypedDict, total=False):
    """It has exactly one of these keys."""

    add: Params  # the values of a configuration to try next
    stop: int  # the number of a trial to end
    halt: str  # what the lock file says of the run to end, so that no later run obeys


def leave_request(paths: StudyPaths, request: Request) -> None:
    """Writes `request` to the disk, where the coordinator will find it whole."""
    # After all that wait, though this machine's clock may be behind those that left them.
    turn = max([time.time_ns(), *(int(name[:20]) + 1 for name in _waiting_names(paths)[-1:])])
    name = f"{turn:020}-{secrets.token_hex(4)}.json"
    aside = paths.requests / f".{name}"
    with explaining_write(paths.requests):
        paths.requests.mkdir(exist_ok=True)
        with aside.open("w") as file:
            print(json.dumps(packed(request)), file=file, flush=True)
            os.fsync(file.fileno())
        aside.rename(paths.requests / name)


def waiting_requests(paths: StudyPaths) -> dict[str, Request]:
    """The requests that no run has dealt with, oldest first, by the names of their files."""
    requests = {}
    for name in _waiting_names(paths):
        # A run may remove it meanwhile, a sync client may deliver it in parts, and another user's
        # may be closed to us. None of that may end a run.
        with suppress(OSError, ValueError):
            requests[name] = json.loads((paths.requests / name).read_bytes(), object_hook=unpacked)
    return requests


def _waiting_names(paths: StudyPaths) -> list[str]:
    with suppress(OSError):
        return sorted(filter(_NAME.fullmatch, os.listdir(paths.requests)))  # noqa: PTH208 (faster)
    return []

"""What the report takes from the study's folder: logs of failures, pictures and provenance."""

import base64
import json
import re
import shlex
import time
from typing import Any, NamedTuple

from sweep.results.study import Study
from sweep.results.trial import TrialResult
from sweep.spec.credentials import redact
from sweep.store.files import log_tail
from sweep.views.pictures import list_pictures
from sweep.views.text import log_text

_KINDS_OF_FAILURE = 20
_PICTURED_TRIALS = 12
_SEARCHED_TRIALS = 500
_PICTURE_BYTES = 20_000_000


class Failure(NamedTuple):
    """One kind of failure, and the numbers of the trials that failed so."""

    error: str
    numbers: list[int]  # the error and the log are those of the first
    log: str


def failures(study: Study) -> list[Failure]:
    """The kinds of failure, commonest first. Errors that differ only in numbers are one kind."""
    kinds: dict[str, list[int]] = {}
    for trial in study.state.trials:
        if trial.status == "failed":
            kinds.setdefault(re.sub(r"\d+", "", trial.error or ""), []).append(trial.number)
    found = []
    for numbers in sorted(kinds.values(), key=len, reverse=True)[:_KINDS_OF_FAILURE]:
        first = study[numbers[0]]
        log = log_text(first.record.masked_log or log_tail(first.paths.log))
        found.append(Failure(redact(first.error or ""), numbers, redact(log)))
    return found


def pictures(study: Study) -> list[tuple[TrialResult, dict[str, str]]]:
    """The best trials that drew pictures, each with its PNG files in base64, by name."""
    galleries, room = [], _PICTURE_BYTES
    for trial in study.top(_SEARCHED_TRIALS):
        encoded = {}
        for path in list_pictures(trial.paths):
            if (size := path.stat().st_size) <= room:
                room -= size
                encoded[path.stem] = base64.b64encode(path.read_bytes()).decode()
        if encoded:
            galleries.append((trial, encoded))
        if len(galleries) == _PICTURED_TRIALS:
            break
    return galleries


def runs(study: Study) -> list[dict[str, Any]]:
    """The provenance of each run, newest first. A run that was killed as it began has none."""
    found = []
    for number, run in enumerate(study.state.runs, 1):
        try:
            facts = json.loads(study.paths.run_facts(number).read_bytes())
        except (OSError, ValueError):
            continue
        copy = study.paths.sweep_file_copy(number)
        facts["command"] = shlex.join(facts["command"])
        facts["sweep_file"] = (
            redact(copy.read_text("utf-8-sig", "replace")) if copy.exists() else None
        )
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.time))
        found.append({**facts, "number": number, "began": began})
    return found[::-1]

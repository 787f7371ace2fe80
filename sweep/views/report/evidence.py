"""What the report takes from the study's folder: logs of failures, pictures and provenance."""

import base64
import json
import re
import shlex
import time
from typing import Any, NamedTuple

from sweep.results.study import Study
from sweep.results.trial import TrialResult
from sweep.store.files import log_tail
from sweep.store.provenance import redact
from sweep.store.state import TrialState
from sweep.views.pictures import list_pictures
from sweep.views.text import log_text

_KINDS_OF_FAILURE = 20
_PICTURED_TRIALS = 12
_SEARCHED_TRIALS = 500
_PICTURE_BYTES = 20_000_000


class Failure(NamedTuple):
    error: str
    numbers: list[int]  # the error and the log are those of the first
    log: str


class Gallery(NamedTuple):
    trial: TrialResult
    pictures: dict[str, str]  # in base64, by name


def failures(study: Study) -> list[Failure]:
    """The commonest first. Errors that differ only in their numbers are one kind."""
    kinds: dict[str, list[TrialState]] = {}
    for trial in study.state.trials:
        if trial.status == "failed":
            kinds.setdefault(re.sub(r"\d+", "", trial.error or ""), []).append(trial)
    return [
        Failure(
            redact(trials[0].error or ""),
            [trial.number for trial in trials],
            redact(log_text(log_tail(study.paths.trial(trials[0].name).log))),
        )
        for trials in sorted(kinds.values(), key=len, reverse=True)[:_KINDS_OF_FAILURE]
    ]


def pictures(study: Study) -> list[Gallery]:
    galleries, room = [], _PICTURE_BYTES
    for trial in study.top(_SEARCHED_TRIALS):
        encoded = {}
        for path in list_pictures(trial.paths):
            if (size := path.stat().st_size) <= room:
                room -= size
                encoded[path.stem] = base64.b64encode(path.read_bytes()).decode()
        if encoded:
            galleries.append(Gallery(trial, encoded))
        if len(galleries) == _PICTURED_TRIALS:
            break
    return galleries


def runs(study: Study) -> list[dict[str, Any]]:
    """Newest first. A run that was killed as it began has left nothing."""
    found = []
    for number, run in enumerate(study.state.runs, 1):
        try:
            facts = json.loads(study.paths.run_facts(number).read_bytes())
        except (OSError, ValueError):
            continue
        copy = study.paths.sweep_file_copy(number)
        facts["command"] = shlex.join(facts["command"])
        facts["sweep_file"] = copy.read_text("utf-8-sig", "replace") if copy.exists() else None
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.time))
        found.append({**facts, "number": number, "began": began})
    return found[::-1]

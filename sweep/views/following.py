"""Following a run from another terminal: the whole study, or one trial's log."""

import codecs
import itertools
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from sweep.results.study import Study, load
from sweep.results.trial import TrialResult
from sweep.store.journal import JournalReader
from sweep.store.lock import is_live
from sweep.store.paths import StudyPaths, display_path, log_name
from sweep.store.state import UNFINISHED, State
from sweep.views.progress import Progress
from sweep.views.text import log_text

_POLL_SECONDS = 0.25
_CHUNK_BYTES = 1 << 20


def watch_run(study: Study) -> Study:
    """Shows the run until it ends, and gives the study as it left it."""
    with closing(Progress()) as progress:
        progress.say(f"Watching {display_path(study.dir)}. Ctrl-C leaves the run going.")
        for state in _states(study.paths):
            progress.show(state)
    return load(study.dir)


def wait_for_trial(study: Study, number: int) -> Study:
    """The study, once it has the trial `number` or its run has ended without it."""
    if number < len(study):
        return study
    for state in _states(study.paths):
        if number < len(state.trials):
            break
    return load(study.dir)


def read_log(trial: TrialResult, follow: bool) -> Iterator[str]:
    """A trial's log in pieces. To `follow` is to go on until the trial or the run ends."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    offset, log = 0, trial.paths.log

    def unread() -> Iterator[str]:
        nonlocal offset
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(offset)
            while chunk := file.read(_CHUNK_BYTES):
                offset += len(chunk)
                yield log_text(decoder.decode(chunk))

    for state in _states(trial.study_paths) if follow else ():
        log = trial.study_paths.trial(state.trials[trial.number].name).log  # it may be renamed
        # A scheduler may yet resume a paused trial.
        if state.trials[trial.number].status not in (*UNFINISHED, "paused"):
            break
        yield from unread()
    yield from unread()
    for rank in itertools.count(1) if trial.status == "failed" else ():  # any may hold the cause
        offset, log = 0, log.with_name(log_name(rank))
        if not log.exists():
            break
        yield f"\n== rank {rank} ==\n"
        yield from unread()


def _states(paths: StudyPaths) -> Iterator[State]:
    """The study's state, again and again while a run holds it."""
    reader = JournalReader(paths.journal)
    while is_live(paths):
        if reader.catch_up().runs:
            yield reader.state
        time.sleep(_POLL_SECONDS)

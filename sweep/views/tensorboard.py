"""TensorBoard's event files, written from the study's state without importing TensorFlow.

A trial has one file. New epochs are appended. When a resume has taken epochs back, the file is
replaced by one with a later name, which a running TensorBoard also picks up. A finished writer
leaves a list of what it wrote, so the next one skips those trials; after a kill all are rewritten.
"""

import json
import math
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from sweep.spec.domains import canonical, is_number
from sweep.spec.names import hash_in
from sweep.store.files import replacing
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState
from sweep.views.pictures import list_pictures
from sweep.views.text import printable

_SLICE_SECONDS = 0.01  # of the coordinator's time, at a go
_FILES = "events.out.tfevents.*.sweep"


class _Written(NamedTuple):
    file: str
    rows: int
    last_row: str
    extras: str  # the parameters and pictures


class EventWriter:
    """Keeps a study's event files up to date with its `state`."""

    def __init__(self, state: State, paths: StudyPaths) -> None:
        self.state, self._paths = state, paths
        self._listing = paths.tensorboard / ".written.json"
        self._written: dict[str, _Written] = {}
        self._seen: dict[int, tuple[str, str, int, int]] = {}
        names = {trial.name for trial in state.trials}
        # The folders that still have an earlier name of their trial's.
        self._former = {
            hash_in(path.name): path.name
            for path in paths.tensorboard.glob("*")
            if path.name not in names
        }
        with suppress(FileNotFoundError, ValueError):
            listed = json.loads(self._listing.read_bytes())
            self._written = {name: _Written(*fields) for name, fields in listed.items()}
        self._listing.unlink(missing_ok=True)

    def write_some(self, seconds: float = _SLICE_SECONDS) -> None:
        """Writes the trials that have changed, and stops after about `seconds` of CPU time."""
        deadline = time.thread_time() + seconds
        # Newest first, since those are the ones being watched.
        for trial in reversed(self.state.trials):
            mark = (trial.name, trial.status, trial.attempt, len(trial.history))
            if (seen := self._seen.get(trial.number)) != mark:
                former = seen[0] if seen else self._former.get(hash_in(trial.name))
                if former and former != trial.name:
                    with suppress(OSError):  # it had nothing to show under that name
                        (self._paths.tensorboard / former).rename(
                            self._paths.tensorboard / trial.name
                        )
                self._write(trial)
                self._seen[trial.number] = mark
                if time.thread_time() > deadline:
                    return

    def finish(self) -> int:
        """Writes all that is left, and says how many trials have events."""
        self.write_some(math.inf)
        self._paths.tensorboard.mkdir(exist_ok=True)
        with replacing(self._listing) as aside:
            aside.write_text(json.dumps(self._written))
        return len(self._written)

    def _write(self, trial: TrialState) -> None:
        rows, written = len(trial.history), self._written.get(trial.first_name)
        folder = self._paths.tensorboard / trial.name
        if not rows and not folder.exists():
            return
        hparams = self._hparams(trial)
        # A running trial may redraw its pictures every epoch, so they wait until it stops.
        is_running = trial.status == "running"
        pictures = [] if is_running else list_pictures(self._paths.trial(trial.name))
        extras = canonical([hparams, [(path.name, path.stat().st_mtime_ns) for path in pictures]])
        if (
            written
            and (written.last_row, written.extras) == (_row_text(trial, written.rows), extras)
            and (folder / written.file).exists()
        ):
            file = folder / written.file
            if rows > written.rows:
                _append(file, self._scalars(trial, written.rows))
        else:
            folder.mkdir(parents=True, exist_ok=True)
            for old in folder.glob(_FILES):
                old.unlink()
            file = folder / _FILES.replace("*", f"{time.time():.6f}")
            _append(file, self._all_events(trial, hparams, pictures))
        self._written[trial.first_name] = _Written(file.name, rows, _row_text(trial, rows), extras)

    def _all_events(
        self, trial: TrialState, hparams: dict[str, Any], pictures: list[Path]
    ) -> Iterator[Any]:
        began = self.state.runs[0].time
        yield Event(wall_time=began, file_version="brain.Event:2")
        yield Event(wall_time=began, summary=hparams_pb(hparams, str(trial.number), began))
        yield from self._scalars(trial, 0)
        for path in pictures:
            png = path.read_bytes()
            width, height = struct.unpack(">II", png[16:24])
            image = Summary.Image(width=width, height=height, encoded_image_string=png)
            summary = Summary(value=[Summary.Value(tag=printable(path.stem), image=image)])
            yield Event(wall_time=began, step=trial.epoch, summary=summary)

    def _scalars(self, trial: TrialState, start: int) -> Iterator[Any]:
        history = trial.history
        # Training time, so that TensorBoard's relative axis compares trials fairly.
        clock = self.state.runs[0].time + sum(history.seconds[:start])
        columns = [(printable(name), column) for name, column in history.metrics.items()]
        for index in range(start, len(history)):
            clock += history.seconds[index]
            event = Event(wall_time=clock, step=history.epochs[index])
            add = event.summary.value.add
            for tag, column in columns:
                if column[index] is not None:
                    add(tag=tag, simple_value=column[index])
            yield event

    def _hparams(self, trial: TrialState) -> dict[str, Any]:
        """The trial's parameters. A column has one type, so mixed choices all become text."""
        parameters, hparams = self.state.spec.space.parameters, {}
        for name, value in (trial.configuration or trial.params).items():
            is_numeric = name not in parameters or parameters[name].domain.is_numeric
            if not (is_numeric and is_number(value)):
                value = printable(value if isinstance(value, str) else canonical(value))
            hparams[printable(name)] = value
        return hparams


def _row_text(trial: TrialState, rows: int) -> str:
    """A fingerprint of the first `rows`. An epoch trained again differs, at least in its time."""
    history = trial.history
    if not 0 < rows <= len(history):
        return ""
    return repr((history.epochs[rows - 1], history.seconds[rows - 1], history.row(rows - 1)))


def _append(path: Path, events: Iterator[Any]) -> None:
    with path.open("ab") as file:
        records = RecordWriter(file)
        for event in events:
            records.write(event.SerializeToString())

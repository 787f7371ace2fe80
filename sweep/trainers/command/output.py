"""A program's bytes, cut into lines and read, in memory that does not grow with them."""

import json
import re
from collections import deque
from dataclasses import asdict
from pathlib import Path

from sweep.store.paths import TrialPaths
from sweep.trainers.command.epochs import Epochs, Place
from sweep.trainers.command.lines import LineReader
from sweep.worker.trial import Trial

HEADING = "sweep: running "  # starts each attempt's part of the log
CHUNK_BYTES = 64 * 1024
_FILE = "output.json"
_LINE_BYTES = 16 * 1024  # of a longer line, only the end is read
_LINE_END = re.compile(rb"\r?\n|\r(?=[^\r\n])")
_MAY_MATTER = re.compile(rb"\d|nan|inf", re.I)
# A traceback or a warning goes on with a line of code, which may well read `loss=0`.
_QUOTES_SOURCE = re.compile(rb'  File "|\S+\.py:\d+: \w*Warning')


def read_checkpoint(folder: Path) -> tuple[Place, int]:
    """How far the output had been understood, and where in the log that was."""
    saved = json.loads((folder / _FILE).read_bytes())
    return Place.from_dict(saved["place"]), saved["offset"]


class Output:
    """`offset` is where the first byte lies in the trial's log."""

    def __init__(
        self, trial: Trial, reader: LineReader, place: Place, offset: int, resumable: bool
    ) -> None:
        self.epochs = Epochs(trial, reader.objective, place, self._save if resumable else None)
        self._trial, self._reader, self._offset = trial, reader, offset
        self._unended, self._is_source_next = b"", False
        self._last: deque[bytes] = deque(maxlen=5)

    def feed(self, chunk: bytes) -> None:
        data, start, origin = self._unended + chunk, 0, self._offset
        for end in _LINE_END.finditer(data):
            # A checkpoint made during a line starts at that line: reading it twice does no harm.
            self._offset = origin + start
            self._read(data[start : end.start()], is_overwritten=end[0] == b"\r")
            start = end.end()
        self._unended = data[start:][-_LINE_BYTES:]
        self._offset = origin + len(data) - len(self._unended)

    def finish(self, is_clean: bool) -> None:
        if is_clean:  # or else the line may be cut short, in the middle of a number
            self.feed(b"\n")
        self.epochs.finish(is_clean)

    def replay(self) -> None:
        """Reads what the program printed after the checkpoint, for it may have saved that too."""
        with TrialPaths(self._trial.dir).log.open("ab+") as log:
            log.seek(self._offset)
            while (line := log.readline(CHUNK_BYTES)) and not line.startswith(HEADING.encode()):
                self.feed(line)
        self.finish(is_clean=False)

    def last_lines(self) -> str:
        lines = [*self._last, self._unended]
        return "\n".join(line[-200:].decode(errors="replace") for line in lines if line)

    def _read(self, raw: bytes, is_overwritten: bool) -> None:
        if raw.strip() and not is_overwritten:
            self._last.append(raw)
        is_source, self._is_source_next = self._is_source_next, bool(_QUOTES_SOURCE.match(raw))
        if _MAY_MATTER.search(raw) and not (is_source and raw.startswith(b"  ")):
            text = raw[-_LINE_BYTES:].decode(errors="replace")
            if line := self._reader.read(text, is_overwritten):
                self.epochs.add(line)

    def _save(self, folder: Path) -> None:
        saved = {"place": asdict(self.epochs.place), "offset": self._offset}
        (folder / _FILE).write_text(json.dumps(saved))

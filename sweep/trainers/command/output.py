"""A program's output, cut into lines and read, in memory that does not grow with it.

Its metrics come from one source: log files, a regular expression, `sweep.report`, or plain lines.
"""

import json
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from sweep.errors import Key
from sweep.reporting import TAG
from sweep.spec.schema import Spec
from sweep.store.paths import TrialPaths
from sweep.trainers.command.copier import CHUNK_BYTES
from sweep.trainers.command.cure import Evidence
from sweep.trainers.command.epochs import Epochs, Place
from sweep.trainers.command.lines import (
    Doubt,
    Kind,
    PatternReader,
    PlainReader,
    StartsOver,
    read_report,
)
from sweep.trainers.command.logs import Logs, Marks
from sweep.worker.trial import Trial

HEADING = "sweep: running "  # starts each attempt's part of the log
IN_DOUBT = "sweep: in doubt, since the command "  # ends that of an attempt which must not count
_STARTING_AGAIN = b"sweep: starting again"  # as `Trial.start_again` logs it
_FILE = "output.json"
_LINE_BYTES = 16 * 1024  # of a longer line, only the end is read
_LOOK_SECONDS = 0.05  # between looks at log files
_DOUBT_SECONDS = 5.0  # to go on reading, since the line that settles a doubt may be yet to come
_LINE_END = re.compile(rb"\r*\n|\r(?=[^\r\n])")
_MAY_MATTER = re.compile(rb"\d|nan|inf", re.I)
# A traceback or a warning goes on with a line of code, which may well read `loss=0`.
_QUOTES_SOURCE = re.compile(rb'  File "|\S+\.py:\d+: \w*Warning')
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_TQDM_ENDING = re.compile(r"\[\d+:[\d:]+[<,][^\]]{0,999}\]")
_RICH_BAR = re.compile(r"━.* \d+:\d\d:\d\d|\d:\d\d:\d\d • ")
_RICH_INDENT = " " * 8  # of the further lines that Rich wraps a bar's figures onto


class Saved(NamedTuple):
    """What a command's checkpoint holds."""

    place: Place
    offset: int  # how far the trial's log had been read
    marks: Marks | None  # how far log files had, if they are the source

    @classmethod
    def read(cls, folder: Path) -> "Saved":
        """Reads the checkpoint in `folder`."""
        saved = json.loads((folder / _FILE).read_bytes())
        return cls(Place.from_dict(saved["place"]), saved["offset"], saved.get("marks"))


def line_reader(spec: Spec) -> PatternReader | PlainReader | None:
    """The reader of printed lines that `metrics` calls for. None if it calls for another source."""
    if spec.metrics is None:
        return PlainReader(spec.ranked_names)
    if isinstance(spec.metrics, dict) or spec.metrics == "report":
        return None
    return PatternReader(spec.metrics, spec.ranked_names)


def log_files(spec: Spec, trial: Trial) -> Logs | None:
    """The trial's log files, if `metrics` names some."""
    if isinstance(spec.metrics, dict):
        return Logs(trial.dir, spec.metrics["file"], spec.ranked_names)
    return None


class Output:
    """Reads one attempt. `offset` is where its first byte lies in the trial's log.

    Once there is a `doubt`, nothing more is reported.
    """

    def __init__(
        self, trial: Trial, spec: Spec, place: Place, offset: int, logs: Logs | None
    ) -> None:
        self._trial, self._spec, self._offset, self._logs = trial, spec, offset, logs
        self._objectives = spec.ranked_names
        self._reader = None if place.uses_report and not spec.metrics else line_reader(spec)
        self._evidence = Evidence(spec, place)
        self._start = replace(place, last=dict(place.last))
        self.epochs = self._epochs(place)
        self.doubt: Doubt | None = None
        self._doubted_at = self._look_at = 0.0
        self._unended = self._previous = b""
        self._is_in_rich_bar = False
        self._last: deque[bytes] = deque(maxlen=5)

    @property
    def has_heard_enough(self) -> bool:
        """Whether the program is past its budget, or has had its time to settle a doubt."""
        if self.doubt:
            may_be_settled = self._is_plain and not isinstance(self.doubt, StartsOver)
            return not may_be_settled or time.monotonic() - self._doubted_at > _DOUBT_SECONDS
        return self.epochs.has_overrun

    def feed(self, chunk: bytes) -> None:
        """Takes more of what the program printed."""
        data, start, origin = self._unended + chunk, 0, self._offset
        for end in _LINE_END.finditer(data):
            # A checkpoint made during a line starts at that line: reading it twice does no harm.
            self._offset = origin + start
            self._read(data[start : end.start()], is_overwritten=end[0] == b"\r")
            start = end.end()
        self._unended = data[start:][-_LINE_BYTES:]
        self._offset = origin + len(data) - len(self._unended)

    def on_quiet(self) -> None:
        """The program has printed nothing for a moment."""
        if self.doubt:
            return
        with self._noting_doubt():
            if self._logs and time.monotonic() >= self._look_at:
                began = time.thread_time()
                for line in self._logs.new_lines():
                    self.epochs.add(line)
                # A folder of many files is searched less often, to keep that to 2% of a core.
                cost = time.thread_time() - began
                self._look_at = time.monotonic() + min(max(_LOOK_SECONDS, 50 * cost), 2)
            self.epochs.on_quiet()

    def finish(self, is_clean: bool) -> None:
        """The output has ended: because the program did, if `is_clean`."""
        if is_clean:  # or else the line may be cut short, in the middle of a number
            self.feed(b"\n")
        if self.doubt:
            return
        with self._noting_doubt():
            for line in self._logs.new_lines(is_clean) if self._logs else ():
                self.epochs.add(line)
            self.epochs.finish(is_clean)
            if is_clean and self._is_plain and not self.epochs.has_objective:
                self._doubt_the_silence()

    def replay(self, marks: Marks | None) -> int | None:
        """Reads what the program gave after the checkpoint, for it may have saved that too.

        Returns the offset in the log at which a later attempt begins, if there was one.
        """
        if self._logs:
            with self._noting_doubt():
                for line in self._logs.lines_after(marks):
                    row = self.epochs.place.row
                    # An attempt that left no checkpoint may have gone back to an earlier save.
                    if line.label is None or row is None or line.label >= row.label:
                        self.epochs.add(line)
        with TrialPaths(self._trial.dir).log.open("ab+") as log:
            log.seek(self._offset)
            while (raw := log.readline(CHUNK_BYTES)) and not raw.startswith(HEADING.encode()):
                if raw.startswith(IN_DOUBT.encode()):
                    self.doubt = Doubt(raw.decode(errors="replace").removeprefix(IN_DOUBT).strip())
                elif raw.startswith(_STARTING_AGAIN):
                    self.doubt = Doubt("was interrupted as it started again")
                self.feed(raw)
            self.finish(is_clean=False)
            return log.tell() if raw else None

    def explain_doubt(self) -> tuple[str, Key]:
        """The message that gives `doubt` and its cure, and the key that it is about."""
        assert self.doubt
        if isinstance(self.doubt, StartsOver):
            return (
                f"the command {self.doubt}, so its epochs are in doubt. If it loaded its work and "
                "trains that many more, give it {remaining} in place of {epochs}. If it loaded "
                "nothing, make it load, or remove `resume_args`. Its last lines:\n"
                + self.last_lines()
            ), ("resume_args",)
        if self._is_plain:
            return self._evidence.explain(self.doubt, self._trial.dir), ("command",)
        cure = (
            f"Have it give one {self._objectives[0]} for each `epoch`, in order, or with a `step` "
            "that rises. For folds, give their mean. Give any other evaluation, such as one after "
            "training, another name."
        )
        if isinstance(self._reader, PatternReader):
            cure += " Or change `metrics` to pick only the epochs' own figures."
        message = f"the command {self.doubt}. {cure} Its last lines:\n{self.last_lines()}"
        return message, ("metrics" if self._spec.metrics else "command",)

    def what_is_missing(self) -> str:
        """Where metrics were looked for, for a program that gave none."""
        metric = self._objectives[0]
        if self._logs:
            found = ", ".join(self._logs.names[:5])
            return (
                f"No row of {found} has one."
                if found
                else f"No file in the trial's folder matches {self._logs.glob}. Have the program "
                "log into {dir}."
            )
        if self._reader is None:
            return "It never called sweep.report."
        wanted = self._spec.metrics or f'{metric}=0.3, {metric}: 0.3 or {{"{metric}": 0.3}}'
        return f"No line matched {wanted}"

    def last_lines(self) -> str:
        """The last few lines that the program printed."""
        lines = [*self._last, self._unended]
        return "\n".join(line[-200:].decode(errors="replace") for line in lines if line)

    @property
    def _is_plain(self) -> bool:
        return isinstance(self._reader, PlainReader)

    def _epochs(self, place: Place) -> Epochs:
        save = None if self._spec.resume_args is None else self._save
        return Epochs(self._trial, self._spec, place, save, is_strict=self._is_plain)

    @contextmanager
    def _noting_doubt(self) -> Iterator[None]:
        try:
            yield
        except Doubt as doubt:
            self._note(doubt)

    def _note(self, doubt: Doubt) -> None:
        self.doubt, self._doubted_at = doubt, time.monotonic()

    def _doubt_the_silence(self) -> None:
        if self._evidence.has_cure(self._trial.dir):
            objective = self._objectives[0]
            raise Doubt(f"printed no line with {objective}=NUMBER or {objective}: NUMBER")

    def _read(self, raw: bytes, is_overwritten: bool) -> None:
        if raw.strip() and not is_overwritten:
            self._last.append(raw)
        previous, self._previous = self._previous, raw
        is_source = raw.startswith(b"  ") and _QUOTES_SOURCE.match(previous)
        if self._logs or is_source or not _MAY_MATTER.search(raw):
            return
        text = _COLOURS.sub("", raw[-_LINE_BYTES:].decode(errors="replace"))
        if self._is_plain and TAG in text:
            self._read_only_reports()
        for part, is_bar in self._parts(text, is_overwritten):
            if self._is_plain:
                self._evidence.add(part, is_bar)
            try:
                if not self.doubt:
                    self._add(part, is_bar, is_redrawn=previous.endswith(b"\b"))
            except Doubt as doubt:
                self._note(doubt)

    def _parts(self, text: str, is_overwritten: bool) -> list[tuple[str, bool]]:
        """The text, and whether it is a bar. What is printed beside a bar is a part of its own."""
        if self._reader is None:
            return [(text, False)]
        is_wrapped = self._is_in_rich_bar and text.startswith(_RICH_INDENT)
        self._is_in_rich_bar = is_wrapped or (not text.isascii() and bool(_RICH_BAR.search(text)))
        if bar := _TQDM_ENDING.search(text):
            return [(text[: bar.end()], True), (text[bar.end() :], is_overwritten)]
        return [(text, is_overwritten or self._is_in_rich_bar)]

    def _add(self, text: str, is_bar: bool, is_redrawn: bool) -> None:
        reader = self._reader
        line = reader.read(text, is_bar) if reader else read_report(text, self._objectives)
        if line is None:
            return
        is_again = line.kind == Kind.KERAS and is_redrawn
        self.epochs.add(line._replace(kind=Kind.KERAS_AGAIN) if is_again else line)

    def _read_only_reports(self) -> None:
        """The program calls `sweep.report`, so what its other lines seemed to say is void."""
        if self._trial.epoch and not self._start.done:
            self._trial.start_again("only what it gives to sweep.report counts")
        self._reader = self.doubt = None
        self.epochs = self._epochs(replace(self._start, uses_report=True))

    def _save(self, folder: Path) -> None:
        saved = Saved(self.epochs.place, self._offset, self._logs.marks if self._logs else None)
        (folder / _FILE).write_text(json.dumps(saved._asdict(), default=asdict))

"""A run, as it shows in a terminal or a log."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from sweep.results.study import Study
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths
from sweep.store.state import State
from sweep.views.confirmation import confirmation_lines
from sweep.views.panels import summary_lines
from sweep.views.progress import Progress

if TYPE_CHECKING:
    from sweep.views.tensorboard import EventWriter


class RunView:
    """Shows the run of a sweep `file`, and writes TensorBoard's files if the file asks for them.

    With `quiet` it prints nothing.
    """

    def __init__(self, file: SweepFile, quiet: bool = False) -> None:
        self._progress = None if quiet else Progress()
        self._paths, self._wants_tensorboard = StudyPaths(file.study), file.spec.tensorboard
        self._events: EventWriter | None = None
        self._began, self._has_trained = time.monotonic(), False

    def say(self, text: str) -> None:
        """Prints a message above the live display."""
        self._display(lambda progress: progress.say(text))

    def show(self, state: State, activity: Mapping[int, list[int]]) -> None:
        """Updates the display. `activity` gives the numbers of each worker's trials."""
        self._has_trained = True
        self._write_events(state, is_last=False)
        self._display(lambda progress: progress.show(state, activity))

    def close(self) -> None:
        """Takes the live display down."""
        self._display(Progress.close)
        if self._events:
            self._write_events(self._events.state, is_last=True)

    def summarize(self, study: Study) -> None:
        """Prints how the run ended, and where its results are."""
        if not self._has_trained:
            self._write_events(study.state, is_last=True)
        seconds = time.monotonic() - self._began if self._has_trained else None
        self._display(lambda progress: progress.print(summary_lines(progress, study, seconds)))

    def show_confirmation(self, study: Study) -> None:
        """Prints what the study's confirmation found."""
        self._display(lambda progress: progress.print(confirmation_lines(study.state)))

    def _write_events(self, state: State, is_last: bool) -> None:
        if not self._wants_tensorboard:
            return
        from sweep.views.tensorboard import EventWriter

        try:
            self._events = self._events or EventWriter(state, self._paths)
            if is_last:
                self._events.finish()
            else:
                self._events.write_some()
        except OSError as error:
            self._wants_tensorboard = False
            self.say(
                f"Warning: TensorBoard's files cannot be written ({error}). The run goes on; "
                "`sweep export STUDY --tensorboard` writes them later."
            )

    def _display(self, write: Callable[[Progress], None]) -> None:
        """A closed pipe or terminal ends the display, not the training."""
        try:
            if self._progress:
                write(self._progress)
        except OSError:
            self._progress = None
            # Python flushes once more as it exits, and would then fail with status 120.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

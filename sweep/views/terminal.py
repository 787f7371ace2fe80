"""A run, as it shows in a terminal or a log. Libraries load late, once the workers are starting."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sweep.results.study import Study
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths
from sweep.store.state import State
from sweep.views.text import say

if TYPE_CHECKING:
    from sweep.views.progress import Progress
    from sweep.views.tensorboard import EventWriter


class RunView:
    def __init__(self, file: SweepFile, quiet: bool = False) -> None:
        self._quiet, self._paths = quiet, StudyPaths(file.study)
        self._wants_tensorboard = file.spec.tensorboard
        self._began = time.monotonic()
        self._progress: Progress | None = None
        self._events: EventWriter | None = None

    def say(self, text: str) -> None:
        if self._quiet:
            return
        with self._surviving_closed_output():
            if self._progress:
                self._progress.say(text)
            else:
                say(text)

    def show(self, state: State, activity: Mapping[int, list[int]]) -> None:
        self._write_events(state, is_last=False)
        if self._quiet:
            return
        if self._progress is None:
            from sweep.views.progress import Progress

            self._progress = Progress()
        with self._surviving_closed_output():
            self._progress.show(state, activity)

    def close(self) -> None:
        """Takes the live display down."""
        if self._progress:
            with self._surviving_closed_output():
                self._progress.close()
        if self._events:
            self._write_events(self._events.state, is_last=True)

    def summarize(self, study: Study) -> None:
        if self._events is None:  # nothing was left to train
            self._write_events(study.state, is_last=True)
        if self._quiet:
            return
        from sweep.views.panels import summary_picture
        from sweep.views.screen import Screen

        screen = Screen()
        seconds = time.monotonic() - self._began if self._progress else None
        with self._surviving_closed_output():
            screen.print(summary_picture(screen, study, seconds))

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

    @contextmanager
    def _surviving_closed_output(self) -> Iterator[None]:
        """A closed pipe or terminal ends the display, not the training."""
        try:
            yield
        except OSError:
            self._quiet = True
            # Python flushes once more as it exits, and would then fail with status 120.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

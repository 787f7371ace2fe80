"""A run, as it shows in a terminal or a log. Libraries load late, once the workers are starting."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sweep.results.study import Study
from sweep.spec.file import SweepFile
from sweep.store.paths import StudyPaths, display_path
from sweep.store.state import State
from sweep.views.text import one_line, printable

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
        with self._outliving_the_reader():
            if self._progress:
                self._progress.say(text)
            else:
                print(printable(text), flush=True)

    def show(self, state: State, activity: Mapping[int, list[int]]) -> None:
        self._write_events(state, is_last=False)
        if self._quiet:
            return
        if self._progress is None:
            from sweep.views.progress import Progress

            self._progress = Progress()
        with self._outliving_the_reader():
            self._progress.show(state, activity)

    def close(self) -> None:
        """Takes the live display down."""
        if self._progress:
            with self._outliving_the_reader():
                self._progress.close()
        if self._events:
            self._write_events(self._events.state, is_last=True)

    def summarize(self, study: Study) -> None:
        if self._events is None:  # nothing was left to train
            self._write_events(study.state, is_last=True)
        if self._quiet:
            return
        from rich.text import Text

        from sweep.views.overview import Tracker
        from sweep.views.panels import outcome_picture, study_argument
        from sweep.views.screen import Screen

        screen, overview = Screen(), Tracker(study.state).overview()
        seconds = time.monotonic() - self._began if self._progress else None
        places = {"Results": one_line(display_path(study.paths.results))}
        if overview.top:
            places["Best"] = f"sweep best {study_argument(study)}"
        places["Report"] = f"sweep report {study_argument(study)}"
        if self._wants_tensorboard:
            places["Curves"] = f"tensorboard --logdir {study_argument(study)}/tensorboard"
        lines = [Text(), *outcome_picture(screen, study, overview, seconds), Text()]
        lines += [Text.assemble((f"{name + ':':<9}", "dim"), at) for name, at in places.items()]
        with self._outliving_the_reader():
            screen.print(lines)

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
    def _outliving_the_reader(self) -> Iterator[None]:
        """A closed pipe or terminal ends the display, not the training."""
        try:
            yield
        except OSError:
            self._quiet = True
            # Python flushes once more as it exits, and would then fail with status 120.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

"""A running study, kept in view: redrawn in a terminal, and a line now and then anywhere else."""

import time
from collections.abc import Mapping

from rich.text import Text

from sweep.store.state import State
from sweep.views.overview import Tracker
from sweep.views.panels import live_picture, progress_line
from sweep.views.screen import Screen
from sweep.views.text import printable

# Lines come further apart as a run goes on, so that a week's log stays short.
_SHORTEST_GAP, _LONGEST_GAP = 5.0, 600.0


class Progress:
    def __init__(self) -> None:
        self.screen = Screen()
        self._tracker: Tracker | None = None
        self._began = time.monotonic()
        self._line_due = self._began + _SHORTEST_GAP

    def say(self, text: str) -> None:
        self.screen.print([Text(printable(text))])

    def show(self, state: State, activity: Mapping[int, list[int]] | None) -> None:
        if self._tracker is None or self._tracker.state is not state:
            self._tracker = Tracker(state)
        if self.screen.can_redraw:
            self.screen.redraw(live_picture(self.screen, state, self._tracker.overview(), activity))
        elif (now := time.monotonic()) >= self._line_due:
            self._line_due = now + min(max((now - self._began) / 4, _SHORTEST_GAP), _LONGEST_GAP)
            self.screen.print([progress_line(self._tracker.overview())])

    def close(self) -> None:
        self.screen.close()

"""A running study, kept in view: redrawn in a terminal, and a line now and then anywhere else."""

import time
from collections.abc import Mapping

from sweep.store.state import State
from sweep.views.overview import Overview, Pace
from sweep.views.panels import live_lines, progress_line
from sweep.views.screen import Screen

# Lines come further apart as a run goes on, so that a week's log stays short.
_SHORTEST_GAP, _LONGEST_GAP = 5.0, 600.0


class Progress(Screen):
    """A screen that shows a run's progress."""

    def __init__(self) -> None:
        super().__init__()
        self._pace = Pace()
        self._began = time.monotonic()
        self._line_due = self._began + _SHORTEST_GAP

    def show(self, state: State, activity: Mapping[int, list[int]] | None = None) -> None:
        """Redraws the display, or prints a line when due. `activity` is as for `live_lines`."""
        if self.can_redraw:
            self.redraw(live_lines(self, Overview(state, self._pace), activity))
        elif (now := time.monotonic()) >= self._line_due:
            self._line_due = now + min(max((now - self._began) / 4, _SHORTEST_GAP), _LONGEST_GAP)
            self.print([progress_line(Overview(state, self._pace))])

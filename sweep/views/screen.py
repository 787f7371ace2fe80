"""Standard output, whether it is a terminal or a file. Lines are Text, so nothing is markup."""

import os
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from sweep.views.text import encodable, printable, say

_PLAIN_WIDTH = 80


class Screen:
    """Standard output, with lines that stay and, in a terminal, a display that is redrawn."""

    def __init__(self) -> None:
        is_terminal = sys.stdout.isatty()
        self.console = Console(
            force_terminal=is_terminal,
            force_jupyter=False,
            color_system="auto" if is_terminal and not os.environ.get("NO_COLOR") else None,
            width=None if is_terminal else _PLAIN_WIDTH,
        )
        self.can_redraw = is_terminal and not self.console.is_dumb_terminal
        self._live: Live | None = None

    def print(self, lines: Iterable[Text]) -> None:
        """Prints lines that stay. Long ones are left whole, so that paths can be copied."""
        if self.can_redraw:
            self.console.print(_joined(lines), soft_wrap=True)
        else:
            say(_joined(lines).plain)  # rich would exit the program if the pipe closed

    def say(self, text: str) -> None:
        """Prints plain text, with its control characters spelt out."""
        self.print([Text(printable(text))])

    def redraw(self, lines: Sequence[Text]) -> None:
        """Replaces the lines of the last `redraw`. What `print` adds goes above them."""
        if self._live is None:
            self._live = Live(
                console=self.console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
            # Live hides it, and a kill or Ctrl-Z would leave the shell without one.
            self.console.show_cursor()
        fitted = map(self.cut, lines[: max(self.console.height - 1, 1)])
        self._live.update(_joined(fitted), refresh=True)

    def close(self) -> None:
        """Erases what `redraw` drew."""
        if self._live is not None:
            self._live.stop()

    def cut(self, line: Text, width: int | None = None) -> Text:
        """Shortens `line` in place to `width` cells, or to the screen's width, and returns it."""
        width = width or self.console.width
        if line.cell_len > width:
            line.truncate(max(width - 3, 0), overflow="crop")
            line.append("...")
        return line


def _joined(lines: Iterable[Text]) -> Text:
    text = Text("\n", no_wrap=True).join(lines)
    text.plain = encodable(text.plain)
    return text

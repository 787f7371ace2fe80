"""Standard output, whether it is a terminal or a file. Lines are Text, so nothing is markup."""

import os
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

_PLAIN_WIDTH = 80


class Screen:
    def __init__(self) -> None:
        is_terminal = sys.stdout.isatty()
        self._console = Console(
            force_terminal=is_terminal,
            force_jupyter=False,
            color_system="auto" if is_terminal and not os.environ.get("NO_COLOR") else None,
            width=None if is_terminal else _PLAIN_WIDTH,
        )
        self.can_redraw = is_terminal and not self._console.is_dumb_terminal
        self.is_ascii = self._console.options.ascii_only
        self._live: Live | None = None

    @property
    def width(self) -> int:
        return self._console.width

    @property
    def height(self) -> int:
        return self._console.height

    def print(self, lines: Iterable[Text]) -> None:
        """Adds lines for good. Long ones are left whole, so that paths can be copied."""
        if self.can_redraw:
            self._console.print(Text("\n").join(map(self._encodable, lines)), soft_wrap=True)
        else:
            print("\n".join(self._encodable(line).plain for line in lines), flush=True)

    def redraw(self, lines: Sequence[Text]) -> None:
        """Replaces the lines of the last `redraw`. What `print` adds goes above them."""
        if self._live is None:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
            # A kill or Ctrl-Z would leave the shell without one.
            self._console.show_cursor()
        fitted = [self._encodable(self.cut(line)) for line in lines[: max(self.height - 1, 1)]]
        self._live.update(Group(Text("\n", no_wrap=True).join(fitted)), refresh=True)

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def cut(self, line: Text, width: int | None = None) -> Text:
        width = width or self.width
        if line.cell_len > width:
            line.truncate(max(width - 3, 0), overflow="crop")
            line.append("...")
        return line

    def _encodable(self, line: Text) -> Text:
        encoding = self._console.encoding
        line.plain = line.plain.encode(encoding, "replace").decode(encoding)
        return line

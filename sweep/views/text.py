"""Words and numbers for people. Users' text passes through `printable` on its way to a terminal."""

import re
import shlex
import sys
from pathlib import Path

from sweep.store.paths import display_path

# Control characters but tab and newline, the marks that reorder a line, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DECORATION = re.compile(r"\x1b\[[\d;]*[mK]|\x08+")


def printable(text: object) -> str:
    """`text` with whatever a terminal would obey spelt out, as in `\\x1b`. Lines stay lines."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def encodable(text: str) -> str:
    """`text` with `?` for each character that standard output's encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # callers may replace it
    return text.encode(encoding, "replace").decode(encoding)


def say(text: str, end: str = "\n") -> None:
    """Prints `text` safely and at once, followed by `end`."""
    print(encodable(printable(text)), end=end, flush=True)


def one_line(text: object) -> str:
    """`text` made printable and kept to one line, for a cell or a label."""
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def shell_path(path: Path) -> str:
    """A path as an argument of a command that the user may copy."""
    return one_line(shlex.quote(display_path(path)))


def log_text(log: str) -> str:
    """A log without its colours, and with each redraw of a progress bar on its own line."""
    return printable(re.sub(r"\r+\n?", "\n", _DECORATION.sub("", log)))


def number(value: float | None) -> str:
    """A metric's value to five digits, or a dash for None."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"


def duration(seconds: float) -> str:
    """A length of time in its two largest units, such as `3m 05s`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"

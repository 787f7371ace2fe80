"""Phrases that messages in several layers share."""

import signal


def counted(count: int, noun: str) -> str:
    """A count with its noun, in the plural if need be: "1 trial", "2,000 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def death(signal_number: int) -> str:
    """How a process ended by that signal, as words that follow its name: "died of ..."."""
    hint = ", as when memory runs out" if signal_number == signal.SIGKILL else ""
    return f"died of {signal.strsignal(signal_number)} (signal {signal_number}{hint})"


def listed(names: list[str], most: int = 8) -> str:
    """The first few of these names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")

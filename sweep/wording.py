"""Phrases that messages in several layers share."""

import signal


def counted(count: int, noun: str) -> str:
    """A count with its noun, in the plural if need be: "1 trial", "2,000 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def death(signal_number: int) -> str:
    """How a process ended by that signal, as words that follow its name: "died of ..."."""
    hint = ", as when memory runs out" if signal_number == signal.SIGKILL else ""
    return f"died of {signal.strsignal(signal_number)} (signal {signal_number}{hint})"

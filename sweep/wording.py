"""Phrases that messages in several layers share."""

import signal


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def death(signal_number: int) -> str:
    hint = ", as when memory runs out" if signal_number == signal.SIGKILL else ""
    return f"died of {signal.strsignal(signal_number)} (signal {signal_number}{hint})"

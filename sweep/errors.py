"""Errors that reach the user as one message and an exit status, never as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

Key = tuple[str | int, ...]  # a place in the sweep file, such as ("params", "lr")


class SweepError(Exception):
    """The study could not finish, or what was asked of it is not there."""

    exit_status = 1


class InputError(SweepError):
    """Bad input or a refused change.

    `key` is the place in the sweep file that is at fault, which `located` turns into a line.
    """

    exit_status = 2

    def __init__(self, message: str, key: Key | None = None) -> None:
        super().__init__(message)
        self.key = key


class RefusedError(InputError):
    """Bad input that shows only once a trial is under way. It ends the run, not just the trial."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The sentence that offers the name in `known` nearest to `word`, or "" if none is near."""
    close = get_close_matches(word, list(known), n=1)
    return f"Did you mean {close[0]}?" if close else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """The cure for an unknown name: its nearest match, or else every known name."""
    names = sorted(known)
    return did_you_mean(word, names) or (f"Use one of: {', '.join(names)}." if names else "")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` is how Python, PyTorch, TensorFlow or JAX says that memory has run out."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"JaxRuntimeError", "ValueError"}:  # JAX has no class for it
        return "RESOURCE_EXHAUSTED" in str(error)
    return bool(kinds & {"MemoryError", "OutOfMemoryError", "ResourceExhaustedError"})

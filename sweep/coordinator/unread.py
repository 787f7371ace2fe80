"""Noticing a declared parameter that a function which suggests its own values never asks for."""

from collections.abc import Iterator

from sweep.errors import did_you_mean
from sweep.store.state import State


def unread_notes(state: State) -> Iterator[str]:
    """What to say early in a run. A rare branch may yet read the name, so it must look misspelt."""
    for name, guess in _unread(state):
        if guess:
            yield f"Note: no trial has read {name} so far. {guess}"


def unread_warnings(state: State) -> Iterator[str]:
    """What to say of a finished run."""
    for name, guess in _unread(state):
        cure = guess or "Remove it from `params`, or give it the name that the function asks for."
        yield f"Warning: no trial read {name}, so its values had no effect on any score. {cure}"


def _unread(state: State) -> Iterator[tuple[str, str]]:
    """Each such parameter, and any sentence that offers a suggested one in its place."""
    spec, seen = state.run.spec, state.suggested
    for name in sorted(seen.given - seen.read):
        if name in spec.params and not spec.space.depends_on(name):
            yield name, did_you_mean(name, seen.outlines.keys() - spec.params.keys())

"""What a trainer reports, checked and turned into plain numbers."""

from collections.abc import Mapping
from typing import Any

from sweep.reporting import as_number


def as_metrics(reported: Any, objective: str) -> dict[str, float]:
    """A mapping of metrics as plain floats. A lone number is the `objective`."""
    if not isinstance(reported, Mapping):
        reported = {objective: reported}
    return {_name(name): as_number(name, value) for name, value in reported.items()}


def as_epoch(epoch: Any) -> int:
    """An epoch's number as a plain int."""
    if not hasattr(epoch, "__index__") or epoch < 1:
        raise ValueError(f"epoch is a whole number, counted from 1, got {epoch!r}")
    return int(epoch)


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a metric's name must be text, got {name!r}")
    # A name made from a file's can hold bytes that are not UTF-8, which Parquet cannot.
    return str(name) if name.isascii() else name.encode(errors="backslashreplace").decode()

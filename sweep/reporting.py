"""`sweep.report`, by which a command's script says what it scored. It imports no library."""

import json
import os
from collections.abc import Mapping
from typing import Any

TAG = "sweep-report: "  # what follows it on a line is one JSON object of numbers
VARIABLE = "SWEEP_REPORT"  # set for a program that a sweep runs


def report(metrics: Mapping[str, Any] | None = None, /, **named: Any) -> None:
    """Reports metrics to the sweep that runs this script as its `command`, if one does.

        sweep.report(val_loss=0.3, epoch=2)

    `metrics` is for names such as `val/loss`. A value is a number, or a tensor of one number.
    Without `epoch`, each new value of the objective is the next epoch.
    """
    if VARIABLE in os.environ:
        numbers = {name: as_number(name, v) for name, v in {**(metrics or {}), **named}.items()}
        # Not `print`, since scripts redirect sys.stdout, and one write is not mixed with others.
        os.write(1, f"{TAG}{json.dumps(numbers)}\n".encode())


def as_number(name: str, value: Any) -> float:
    """The value of the metric `name` as a float, or a TypeError that names the metric."""
    if not isinstance(value, str | bytes):
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            pass
    raise TypeError(f"the metric {name!r} must be one number, got {value!r:.80}")
